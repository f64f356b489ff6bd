// From its second run on, a persistent neighbourhood collective sends all its blocks for one peer
// as one message. The first run also tells each peer the sizes of the blocks, because the two ends
// must cut that message alike, and MPI does not stop a receive from being longer than its send.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "exchange/exchange.hpp"

namespace ucxvmm::coll {

// All but exchange() need the VCI's lock.
class Merging : Immovable {
  public:
    // `ranks` has the peer of each message.
    Merging(exchange::Vci& vci, const ucxvmm_group& group,
            const std::vector<exchange::Message>& messages, std::vector<int> ranks);

    // After the first run's messages have started.
    void start() { exchange_.start(notes_); }
    [[nodiscard]] const exchange::Exchange& exchange() const { return exchange_; }

    // Once both exchanges are done.
    [[nodiscard]] std::vector<exchange::Message> merge(std::vector<exchange::Message> messages);

  private:
    // One direction between this rank and a peer.
    struct Run {
        Ref<proto::Buffer> merged;
        std::vector<std::int64_t> ends;  // of its blocks, or zeros if they do not merge here
        std::vector<std::int64_t> peers_ends;
        bool taken = false;
    };

    std::vector<int> ranks_;
    std::map<int, std::array<Run, 2>> runs_;  // by peer: receiving, then sending
    std::vector<exchange::Message> notes_;
    exchange::Exchange exchange_;  // apart, so that a failure of the run cannot part the two ends
};

}  // namespace ucxvmm::coll
