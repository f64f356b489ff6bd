#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "transport/intake.hpp"
#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// The receiver's side of an Outgoing. It begins when the offer arrives.
class Incoming : public Transfer {
  public:
    Incoming(Services& services, std::uint64_t number, PeerId peer, Offer offer);

    void match(ucxvmm_operation* operation, Target target);

    void on_data(Reader in);
    void on_confirmed();
    void on_failed(Reader in);
    void on_chunk(std::unique_ptr<Chunk> chunk) { intake_.on_chunk(std::move(chunk)); }
    void on_relay(Reader in) { intake_.on_relay(in); }
    State advance() override;

    [[nodiscard]] std::pair<PeerId, std::uint64_t> key() const { return {peer_, number_}; }
    [[nodiscard]] Backlog& backlog() const { return backlog_; }
    [[nodiscard]] const Offer& offer() const { return offer_; }
    [[nodiscard]] bool matched() const { return step_ != Step::unmatched; }

  private:
    enum class Step {
        unmatched,
        starting,
        mapping,
        copying,
        awaiting_data,
        unpacking,
        streaming,
        answering
    };

    [[nodiscard]] bool remote() const;
    [[nodiscard]] bool loan_over() const { return !data_.empty() || sender_failed_; }
    void start();
    void start_direct();
    std::optional<std::vector<exec::Source>> sources_in(const cuda::ContextPtr& context);
    void give_up_direct(const std::string& reason);
    void tell_lender(Borrowing outcome);
    void pull(const std::string& reason);
    void unpack_data();
    void finish_copy();
    void answer();
    void conclude();

    Services& services_;
    std::uint64_t number_;
    PeerId peer_;
    Backlog& backlog_;
    Offer offer_;

    ucxvmm_operation* operation_ = nullptr;
    memory::Buffer buffer_;
    bool classified_ = false;
    std::int64_t bytes_ = 0;  // as much of the message as fits
    Step step_ = Step::unmatched;
    Route route_;
    Bytes data_;
    bool confirmed_ = false;
    bool sender_failed_ = false;
    exec::TicketPtr ticket_;
    Intake intake_;
    FlightPtr flight_ = std::make_shared<Flight>();
    Status status_;
};

}  // namespace ucxvmm::transport
