#pragma once

#include <cstdint>
#include <vector>

#include "transport/feed.hpp"
#include "transport/route.hpp"
#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// How a transfer finds its receive. If the tag has the marker bit, it is not by UCX's matching.
struct Heading {
    std::uint64_t tag = 0;
    bool synchronous = false;
    const Access* put = nullptr;
};

// The sender's side of a message from GPU memory, or of a put or get.
class Outgoing : public Transfer {
  public:
    Outgoing(Services& services, std::uint64_t number, PeerId peer, memory::Buffer buffer,
             ucxvmm_operation* operation);

    // Sends the offer and the marker, and so takes the message's place in MPI's order.
    void announce(const Heading& heading);

    // Before the first advance(). Sends the failure, if it is one, in place of the bytes.
    void fail(const Status& status) { feed_.fail(status); }

    void on_pull(Reader in);
    void on_relayed(Reader in) { feed_.on_relayed(in); }
    void on_borrowed(bool copied);
    void on_done(Reader in);
    State advance() override;

    [[nodiscard]] std::uint64_t number() const { return number_; }
    [[nodiscard]] Backlog& backlog() const { return peer_.sends; }

  private:
    [[nodiscard]] Distance distance() const;
    void share(Offer& offer);
    bool lend(Offer& offer);
    void send_offer(const Offer& offer, const Access* put);
    bool in_one_context();
    Feed::Way way_for(bool remote);

    Services& services_;
    std::uint64_t number_;
    PeerId peer_id_;
    PeerState& peer_;
    memory::Buffer buffer_;
    ucxvmm_operation* operation_;

    Route offered_ = Route::pipeline;
    std::vector<std::shared_ptr<const peer::Shared>> exports_;
    std::optional<bool> in_one_context_;
    bool on_loan_ = false;
    std::optional<Clock::time_point> loan_ends_;
    bool awaits_done_ = true;
    Feed feed_;
    FlightPtr flight_ = std::make_shared<Flight>();
    Status answer_;
};

}  // namespace ucxvmm::transport
