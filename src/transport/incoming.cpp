#include "transport/incoming.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/trace.hpp"
#include "peer/node.hpp"

namespace ucxvmm::transport {

Incoming::Incoming(Services& services, std::uint64_t number, PeerId peer, Offer offer)
    : services_(services),
      number_(number),
      peer_(peer),
      backlog_(services.peers[peer].receives),
      offer_(std::move(offer)),
      route_(offer_.route),
      intake_(services, number, peer, buffer_) {}

void Incoming::match(ucxvmm_operation* operation, Target target) {
    step_ = Step::starting;
    operation_ = operation;
    bytes_ = std::min(offer_.bytes, target.buffer.layout.size());
    buffer_ = std::move(target.buffer);
    classified_ = target.classified;
    status_.keep_first(target.failure);
}

void Incoming::on_data(Reader in) {
    Reader::require(route_ == Route::eager && std::ssize(in.rest()) == offer_.bytes);
    data_.assign(in.rest().begin(), in.rest().end());
}

void Incoming::on_confirmed() {
    Reader::require(offer_.on_loan && step_ == Step::awaiting_data);
    confirmed_ = true;
}

void Incoming::on_failed(Reader in) {
    const auto sent = in.get<std::int64_t>();
    Status status = in.get_status();
    Reader::require(!sender_failed_ && !status.ok());
    sender_failed_ = true;
    // A collective passes the same failure on from rank to rank.
    if (constexpr const char* kWhere = "at the sender: "; !status.cause.starts_with(kWhere)) {
        status.cause.insert(0, kWhere);
    }
    intake_.on_failed(sent, status);
    status_.keep_first(status);
}

bool Incoming::remote() const {
    return offer_.node != peer::node_identity() || !settings().same_node;
}

void Incoming::start() {
    if (!classified_) {
        status_.keep_first(attempt([&] {
            buffer_ = memory::classify(buffer_.layout, {0, bytes_});
        }));
    }
    if (route_ == Route::eager) {
        step_ = offer_.on_loan ? Step::mapping : Step::awaiting_data;
    } else if (!status_.ok() || bytes_ == 0) {
        answer();
    } else if (route_ == Route::pipeline) {
        pull({});
    } else {
        step_ = Step::mapping;
    }
}

// Nothing while the sender has yet to grant some of its handles.
std::optional<std::vector<exec::Source>> Incoming::sources_in(const cuda::ContextPtr& context) {
    const layout::Range wanted{0, bytes_};
    std::vector<exec::Source> sources;
    if (services_.is_self(peer_)) {
        if (services_.copier.sole_context(memory::classify(offer_.layout, wanted)) != context) {
            throw Error(Code::cuda, "the two buffers belong to different contexts");
        }
        sources.push_back({offer_.layout, kernel::kAnywhere, wanted, nullptr});
        return sources;
    }
    // A message's handles lie side by side here too, so each run of them is one source.
    const auto holds = std::make_shared<std::vector<exec::Hold>>();
    holds->reserve(offer_.segments.size());
    bool complete = true;
    for (const auto& [shared, stream] : offer_.segments) {
        const layout::Range part = layout::intersection(stream, wanted);
        auto import = part.empty() ? std::nullopt : services_.imports.map(peer_, shared, context);
        complete = complete && (import || part.empty());
        if (!import) {
            continue;
        }
        holds->push_back(std::move(import->hold));
        const layout::Range here{import->address, import->address + shared.addresses.size()};
        exec::Source source{offer_.layout.shifted(here.begin - shared.addresses.begin), here, part,
                            holds};
        if (sources.empty() || !sources.back().absorb(source)) {
            sources.push_back(std::move(source));
        }
    }
    return complete ? std::optional(std::move(sources)) : std::nullopt;
}

void Incoming::start_direct() {
    const Trace trace(name_of(route_), "map and enqueue");
    status_.throw_if_failed();
    if (remote()) {
        throw Error(Code::transport, kRemoteReason);
    }
    if (!offer_.layout.node) {
        throw Error(Code::memory, "out of memory for the sender's datatype");
    }
    const cuda::ContextPtr context = services_.copier.sole_context(buffer_);
    if (!context) {
        throw Error(Code::buffer, "the receive buffer is not all in the memory of one GPU");
    }
    if (const auto sources = sources_in(context)) {
        ticket_ = std::make_shared<exec::Ticket>(route_);
        services_.copier.transfer(*sources, buffer_, ticket_);
        step_ = Step::copying;
    }
}

void Incoming::tell_lender(Borrowing outcome) {
    if (!loan_over()) {
        services_.channel.send(peer_, Verb::borrowed, number_, flight_,
                               [&](Writer& out) { out.put(outcome); });
    }
    step_ = Step::awaiting_data;
}

void Incoming::give_up_direct(const std::string& reason) {
    if (offer_.on_loan) {
        tell_lender(remote() ? Borrowing::remote : Borrowing::declined);
    } else {
        pull(reason);
    }
}

void Incoming::pull(const std::string& reason) {
    if (!reason.empty()) {
        explain_once("not receiving directly: " + reason);
    }
    route_ = Route::pipeline;
    step_ = Step::streaming;
    intake_.pull(bytes_, remote(), flight_);
}

void Incoming::unpack_data() {
    const Trace trace("eager", "unpack");
    ticket_ = std::make_shared<exec::Ticket>(Route::eager);
    if (status_.ok()) {
        services_.copier.unpack(std::span(data_).first(static_cast<std::size_t>(bytes_)), buffer_,
                                0, ticket_);
    }
    step_ = Step::unpacking;
}

void Incoming::finish_copy() {
    if (!ticket_->status().ok()) {
        give_up_direct(ticket_->status().cause);
    } else if (offer_.on_loan) {
        tell_lender(Borrowing::copied);
    } else {
        answer();
    }
}

void Incoming::answer() {
    if (route_ != Route::eager || offer_.synchronous) {
        services_.channel.send(peer_, Verb::done, number_, flight_,
                               [&](Writer& out) { out.put_status(status_); });
    }
    step_ = Step::answering;
}

State Incoming::advance() {
    if (!matched()) {
        return State::waiting;
    }
    if (step_ == Step::starting) {
        start();
    }
    if (step_ == Step::mapping && offer_.on_loan && (loan_over() || bytes_ == 0)) {
        tell_lender(Borrowing::declined);
    }
    if (step_ == Step::mapping) {
        if (const Status status = attempt([&] { start_direct(); }); !status.ok()) {
            give_up_direct(status.cause);
        }
        services_.send_wish(peer_);
        if (step_ == Step::mapping) {
            services_.peers[peer_].awaiting_grant.push_back(number_);
            return State::waiting;
        }
    }
    if (step_ == Step::copying && ticket_->done()) {
        finish_copy();
    }
    if (step_ == Step::awaiting_data) {
        if (!confirmed_ && !loan_over()) {
            return State::waiting;
        }
        confirmed_ ? answer() : unpack_data();
    }
    if (step_ == Step::unpacking && ticket_->done()) {
        status_.keep_first(ticket_->status());
        answer();
    }
    if (step_ == Step::streaming) {
        if (const State state = intake_.advance(); state != State::finished) {
            return state;
        }
        route_ = intake_.route();
        status_.keep_first(intake_.status());
        answer();
    }
    // The answer must have left, or the sender would depend on our next MPI call.
    if (step_ != Step::answering || flight_->pending > 0) {
        return State::busy;
    }
    conclude();
    return State::finished;
}

void Incoming::conclude() {
    status_.keep_first(flight_->status);
    if (bytes_ < offer_.bytes) {
        status_.keep_first(truncation(bytes_));
    }
    count_received(route_, bytes_);
    services_.complete(operation_, status_, offer_.tag, bytes_);
}

}  // namespace ucxvmm::transport
