#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// The receiver's side of a message from GPU memory. It begins when the offer arrives.
class Incoming : public Transfer {
  public:
    Incoming(Services& services, std::uint64_t number, PeerId peer, Offer offer);

    void match(ucxvmm_operation* operation, layout::Layout destination);

    void on_data(Reader in);
    void on_failed(Reader in);
    void on_chunk(std::unique_ptr<Chunk> chunk);
    State advance() override;

    [[nodiscard]] const Offer& offer() const { return offer_; }
    [[nodiscard]] bool matched() const { return operation_ != nullptr; }

  private:
    enum class Step { starting, awaiting_data, copying, streaming, answering };

    // A chunk on its way to the buffer.
    struct Piece {
        layout::Range range;
        copy::Lease lease;  // for a GPU's buffer
        Bytes scratch;      // for a host buffer with gaps
        FlightPtr fetching = std::make_shared<Flight>();
        copy::TicketPtr unpacking;
    };

    [[nodiscard]] bool remote() const;
    void start();
    void start_direct();
    std::vector<copy::Source> sources_in(const cuda::ContextPtr& context);
    void pull(const std::string& reason);
    void unpack_data();
    void finish_copy();
    State stream();
    bool fetch(Chunk& chunk);
    bool settle(Piece& piece);
    void answer();

    Services& services_;
    std::uint64_t number_;
    PeerId peer_;
    Offer offer_;

    ucxvmm_operation* operation_ = nullptr;
    memory::Buffer buffer_;
    std::int64_t bytes_ = 0;  // as much of the message as fits
    Step step_ = Step::starting;
    Route route_;
    Bytes data_;
    bool sender_failed_ = false;
    std::int64_t outstanding_ = 0;  // bytes pulled and not yet handed over as chunks
    copy::TicketPtr ticket_;
    std::list<std::unique_ptr<Chunk>> chunks_;
    std::list<Piece> pieces_;
    FlightPtr flight_ = std::make_shared<Flight>();
    Status status_;
};

}  // namespace ucxvmm::transport
