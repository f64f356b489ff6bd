#include "transport/outgoing.hpp"

#include <utility>

#include "base/log.hpp"
#include "base/trace.hpp"
#include "peer/node.hpp"

namespace ucxvmm::transport {

Outgoing::Outgoing(Services& services, std::uint64_t number, PeerId peer, memory::Buffer buffer,
                   ucxvmm_operation* operation)
    : services_(services),
      number_(number),
      peer_id_(peer),
      peer_(services.peers[peer]),
      buffer_(std::move(buffer)),
      operation_(operation),
      feed_(services, number, peer, buffer_) {}

Distance Outgoing::distance() const {
    if (peer_.remote || !settings().same_node) {
        return Distance::remote;
    }
    return services_.is_self(peer_id_) ? Distance::same_process : Distance::maybe_same_node;
}

void Outgoing::share(Offer& offer) {
    const Status status =
        attempt([&] { exports_ = services_.exports.share(buffer_.mappings(), peer_id_); });
    services_.send_revocations();
    status.throw_if_failed();
    offer.segments.reserve(exports_.size());
    for (std::size_t i = 0; i < exports_.size(); ++i) {
        offer.segments.push_back({*exports_[i], buffer_.segments[i].stream});
    }
}

// Sharing memory costs as much as ten messages, so a buffer must first show that it comes again.
bool Outgoing::lend(Offer& offer) {
    if (!can_lend(buffer_, distance())) {
        return false;
    }
    bool familiar = true;
    for (const memory::Segment& segment : buffer_.segments) {
        familiar = services_.exports.seen_before(segment.mapping.id) && familiar;
    }
    if (!familiar || !peer_.credit.lend()) {
        return false;
    }
    const bool shared = attempt([&] { share(offer); }).ok();
    if (!shared) {
        peer_.credit.failed();
    }
    return shared;
}

void Outgoing::on_borrowed(bool copied) {
    if (!std::exchange(on_loan_, false)) {
        return;
    }
    if (copied) {
        peer_.credit.repaid();
        services_.channel.send(peer_id_, Verb::confirmed, number_, flight_, [](Writer&) {});
    } else {
        peer_.credit.failed();
        feed_.start(Feed::Way::eager, buffer_.layout.size());
    }
}

void Outgoing::send_offer(const Offer& offer, const Access* put) {
    services_.send_layouts(peer_id_, put != nullptr ? Verb::put : Verb::offer, number_, flight_,
                           [&](layout::Encoder& layouts, Writer& out) {
                               write_offer(offer, out);
                               if (put != nullptr) {
                                   write_access(*put, layouts, out);
                               }
                               write_source(offer, layouts, out);
                           });
}

void Outgoing::announce(const Heading& heading) {
    RouteChoice choice = choose_route(buffer_, distance());
    const Trace trace(name_of(choice.route), "offer");
    Offer offer{heading.tag,           buffer_.layout.size(),
                peer::node_identity(), choice.route,
                heading.synchronous,   false,
                buffer_.layout,        {}};
    if (offer.route == Route::direct) {
        const Status status = attempt([&] {
            if (distance() != Distance::same_process) {
                share(offer);
            }
            send_offer(offer, heading.put);
        });
        if (!status.ok()) {
            offer.route = Route::pipeline;
            choice.reason = status.cause;
        }
    } else if (offer.route == Route::eager) {
        offer.on_loan = lend(offer);
        offer.on_loan = offer.on_loan && attempt([&] { send_offer(offer, heading.put); }).ok();
        if (!offer.on_loan) {
            feed_.start(Feed::Way::eager, offer.bytes);
        }
        awaits_done_ = heading.synchronous;
    }
    if (offer.route == Route::pipeline) {
        explain_once("not sending directly: " + choice.reason);
    }
    if (!offer.has_source()) {
        send_offer(offer, heading.put);
    }
    offered_ = offer.route;
    on_loan_ = offer.on_loan;
    if ((heading.tag & services_.job.marker) == 0) {
        services_.channel.send_marker(peer_id_, heading.tag, flight_);
    }
    if (offered_ == Route::pipeline && (peer_.takes_relay || peer_.remote) && in_one_context()) {
        feed_.anticipate(way_for(peer_.remote));
    }
}

bool Outgoing::in_one_context() {
    if (!in_one_context_) {
        in_one_context_ = false;
        attempt([&] { in_one_context_ = services_.copier.sole_context(buffer_) != nullptr; });
    }
    return *in_one_context_;
}

Feed::Way Outgoing::way_for(bool remote) {
    if (!in_one_context()) {
        return Feed::Way::pinned;
    }
    if (!remote) {
        return peer_.takes_relay ? Feed::Way::relay : Feed::Way::pinned;
    }
    const NicChoice choice = choose_nic_path(buffer_, services_.registrar.abilities());
    if (choice.path == NicPath::in_place) {
        return Feed::Way::in_place;
    }
    explain_once("not sending in place: " + choice.reason);
    return choice.path == NicPath::device ? Feed::Way::device : Feed::Way::pinned;
}

void Outgoing::on_pull(Reader in) {
    const auto pull = in.get<Pull>();
    Reader::require(!feed_.started() && pull.bytes > 0 && pull.bytes <= buffer_.layout.size());
    peer_.remote = pull.remote != 0;
    peer_.takes_relay = pull.relay != 0 && settings().same_node;
    feed_.start(way_for(peer_.remote), pull.bytes);
}

void Outgoing::on_done(Reader in) {
    if (const Status status = in.get_status(); !status.ok()) {
        answer_ = {status.code, "at the receiver: " + status.cause};
    }
    awaits_done_ = false;
}

State Outgoing::advance() {
    if (on_loan_) {
        loan_ends_ = loan_ends_.value_or(services_.time() + Credit::kPatience);
        if (services_.time() < *loan_ends_) {
            return State::busy;
        }
        on_borrowed(false);
    }
    if (const State state = feed_.advance(); state != State::finished) {
        return state;
    }
    if (flight_->pending > 0) {
        return State::busy;
    }
    if (awaits_done_ && flight_->status.ok()) {
        return State::waiting;
    }
    Status status = feed_.status();
    status.keep_first(answer_);
    status.keep_first(flight_->status);
    count_sent(feed_.started() ? feed_.route() : offered_, buffer_.layout.size());
    services_.complete(operation_, status, 0, 0);
    return State::finished;
}

}  // namespace ucxvmm::transport
