#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "transport/route.hpp"
#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// The sender's side of a message from GPU memory.
class Outgoing : public Transfer {
  public:
    Outgoing(Services& services, std::uint64_t number, PeerId peer, memory::Buffer buffer,
             ucxvmm_operation* operation);

    // Sends the offer and the marker, and so takes the message's place in MPI's order.
    void announce(std::uint64_t tag, bool synchronous);

    void on_pull(Reader in);
    void on_done(Reader in);
    State advance() override;

  private:
    struct Piece {
        std::int64_t position;
        copy::Lease lease;
        copy::TicketPtr packing;
    };

    struct Posted {
        std::int64_t bytes;
        FlightPtr flight;
    };

    [[nodiscard]] Distance distance() const;
    void share(Offer& offer);
    void pack_more();
    void send_packed();
    void reap_posted();

    Services& services_;
    std::uint64_t number_;
    PeerId peer_id_;
    PeerState& peer_;
    memory::Buffer buffer_;
    ucxvmm_operation* operation_;

    Route route_ = Route::pipeline;
    std::vector<copy::Hold> exports_;
    bool awaits_done_ = true;
    std::int64_t wanted_ = 0;  // bytes to pack and send
    std::int64_t packed_ = 0;
    std::int64_t sent_ = 0;
    std::list<Piece> pieces_;
    std::list<Posted> posted_;
    FlightPtr flight_ = std::make_shared<Flight>();
    Status status_;
};

}  // namespace ucxvmm::transport
