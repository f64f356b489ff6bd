#pragma once

#include <cstdint>
#include <list>

#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// Hands a send buffer over in pieces. Packing one piece overlaps with sending the last.
class Feed : Immovable {
  public:
    enum class Way {
        eager,     // pinned staging, in a message that needs no answer
        relay,     // device staging, which the receiver maps
        in_place,  // the NIC reads the buffer itself
        device,    // the NIC reads device staging
        pinned,    // always works, and so is what the others fall back to
        spill      // one piece on the heap, while other peers hold all the staging
    };

    Feed(Services& services, std::uint64_t number, PeerId peer, const memory::Buffer& buffer);

    ~Feed();

    // Packs the first piece while the receiver is still being asked.
    void anticipate(Way way);
    void start(Way way, std::int64_t bytes);
    void on_relayed(Reader in);
    void fail(const Status& status) { status_.keep_first(status); }

    // Finished also before it is started. After a failure it tells the receiver, and finishes.
    State advance();

    [[nodiscard]] bool started() const { return started_; }
    [[nodiscard]] Route route() const;
    [[nodiscard]] const Status& status() const { return status_; }

  private:
    struct Piece {
        Way way;
        layout::Range range;
        exec::Lease lease;
        registration::Handle registration;
        std::shared_ptr<const peer::Shared> shared;
        exec::TicketPtr packing;
        FlightPtr flight;
        bool wanted = true;
        bool counted = false;  // against its peer
    };

    bool prepare(Piece& piece);
    bool claim(Piece& piece, Way way);
    bool stage(Piece& piece);
    void fall_back(const std::string& cause);
    void pack(Piece piece);
    void pack_more();
    void send(Piece& piece);
    std::int64_t& staged_for(const Piece& piece);
    void count(Piece& piece);
    void retire(const Piece& piece);

    Services& services_;
    std::uint64_t number_;
    PeerId peer_id_;
    PeerState& peer_;
    const memory::Buffer& buffer_;

    Way way_ = Way::pinned;
    bool started_ = false;
    bool anticipating_ = false;
    std::list<layout::Range> unpacked_;
    std::int64_t unsent_ = 0;
    std::int64_t wanted_ = 0;
    std::list<Piece> packing_;
    std::list<Piece> posted_;
    std::list<Piece> relayed_;
    FlightPtr notices_ = std::make_shared<Flight>();
    Status status_;
};

}  // namespace ucxvmm::transport
