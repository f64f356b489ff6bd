#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "base/immovable.hpp"
#include "copy/copier.hpp"
#include "layout/wire.hpp"
#include "peer/exports.hpp"
#include "peer/imports.hpp"
#include "transport/channel.hpp"

namespace ucxvmm::transport {

// Made at the first contact, so a peer that only exchanges host memory costs nothing.
struct PeerState {
    layout::Encoder encoder;
    layout::Decoder decoder;
    bool remote = false;            // known to be on another node
    std::int64_t staged_bytes = 0;  // packed for it and not yet fetched
};

// What the transfers of one lane work with.
struct Services {
    Services(const ucxvmm_job& the_job, copy::Copier& the_copier, int lane, ucp_worker_h worker)
        : job(the_job), copier(the_copier), channel(the_job, lane, worker) {}

    void complete(ucxvmm_operation* operation, const Status& status, std::uint64_t tag,
                  std::int64_t bytes) const {
        const ucxvmm_result result{static_cast<ucxvmm_code>(status.code), status.cause.c_str(),
                                   false, tag, bytes};
        job.complete(operation, &result);
    }

    // Tells peers of the exports that have been dropped.
    void send_revocations() {
        for (const peer::Revocation& revocation : exports.take_revocations()) {
            channel.send(revocation.peer, Verb::revoke, revocation.id, chores, [](Writer&) {});
        }
    }

    const ucxvmm_job& job;
    copy::Copier& copier;
    Channel channel;
    peer::Exports exports;
    peer::Imports imports;
    std::unordered_map<PeerId, PeerState> peers;
    FlightPtr chores = std::make_shared<Flight>();  // messages that belong to no transfer
};

enum class State {
    busy,     // with the GPU or UCX, so it must be polled
    waiting,  // for a message from the peer
    finished  // and its operation completed
};

// One side of one message.
class Transfer : Immovable {
  public:
    virtual ~Transfer() = default;

    // Does what can be done without waiting.
    virtual State advance() = 0;

    bool polled = false;  // whether it is on its lane's list of busy transfers
};

inline Status truncation(std::int64_t capacity) {
    return {Code::truncated,
            text("the message is longer than the ", capacity, " bytes of the receive buffer")};
}

}  // namespace ucxvmm::transport
