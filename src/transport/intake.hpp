#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "transport/route.hpp"
#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// Takes the pieces of a Feed into a receive buffer, in any order.
class Intake {
  public:
    Intake(Services& services, std::uint64_t number, PeerId peer, const memory::Buffer& buffer);

    // Asks the sender for the first `bytes` of the message.
    void pull(std::int64_t bytes, bool remote, const FlightPtr& flight);

    void on_chunk(std::unique_ptr<Chunk> chunk);
    void on_relay(Reader in);
    void on_failed(std::int64_t sent, const Status& status);

    // After a failure the remaining pieces are dropped as they come, which lets the sender finish.
    State advance();

    [[nodiscard]] Route route() const { return route_; }
    [[nodiscard]] const Status& status() const { return status_; }

  private:
    struct Piece {
        layout::Range range;
        exec::Lease lease;  // if it is staged for a GPU
        Bytes scratch;      // for a host buffer with gaps, or if other peers hold the staging
        registration::Handle registration;
        FlightPtr fetching = std::make_shared<Flight>();
        exec::TicketPtr unpacking;
        std::int64_t staged_bytes = 0;  // counted against the peer
    };

    struct Relayed {
        layout::Range range;
        exec::TicketPtr copying;
    };

    void expect(layout::Range range, std::int64_t most);
    std::byte* place_for_gpu(Piece& piece);
    std::byte* place(Piece& piece);
    bool settle(Piece& piece);
    void answer(layout::Range range, const Status& status);

    Services& services_;
    std::uint64_t number_;
    PeerId peer_;
    const memory::Buffer& buffer_;

    cuda::ContextPtr context_;  // if one reaches all of the buffer
    NicPath path_ = NicPath::pinned;
    Route route_ = Route::pipeline;
    std::int64_t bytes_ = 0;
    std::int64_t outstanding_ = 0;  // pulled and not yet handed over
    std::list<std::unique_ptr<Chunk>> chunks_;
    std::list<Piece> pieces_;
    std::list<Relayed> relayed_;
    FlightPtr flight_;
    Status status_;
};

}  // namespace ucxvmm::transport
