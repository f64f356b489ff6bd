#include "transport/incoming.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "layout/host_copy.hpp"
#include "peer/node.hpp"

namespace ucxvmm::transport {

Incoming::Incoming(Services& services, std::uint64_t number, PeerId peer, Offer offer)
    : services_(services),
      number_(number),
      peer_(peer),
      offer_(std::move(offer)),
      route_(offer_.route) {}

void Incoming::match(ucxvmm_operation* operation, layout::Layout destination) {
    operation_ = operation;
    bytes_ = std::min(offer_.bytes, destination.size());
    buffer_.layout = std::move(destination);
}

void Incoming::on_data(Reader in) {
    Reader::require(route_ == Route::eager && std::ssize(in.rest()) == offer_.bytes);
    data_.assign(in.rest().begin(), in.rest().end());
}

void Incoming::on_failed(Reader in) {
    const auto sent = in.get<std::int64_t>();
    const Status status = in.get_status();
    Reader::require(!sender_failed_ && !status.ok() && sent >= 0 && sent <= bytes_);
    sender_failed_ = true;
    outstanding_ -= bytes_ - sent;
    status_.keep_first({status.code, "at the sender: " + status.cause});
}

void Incoming::on_chunk(std::unique_ptr<Chunk> chunk) {
    const layout::Range range = chunk->range();
    Reader::require(step_ == Step::streaming && layout::Range{0, bytes_}.covers(range) &&
                    !range.empty() && range.size() <= std::min(copy::kSlabBytes, outstanding_));
    outstanding_ -= range.size();
    chunks_.push_back(std::move(chunk));
}

bool Incoming::remote() const {
    return offer_.node != peer::node_identity() || !settings().same_node;
}

// Only the bytes that arrive are looked at, so a short message may go into a short allocation.
void Incoming::start() {
    status_.keep_first(attempt([&] { buffer_ = memory::survey(buffer_.layout, {0, bytes_}); }));
    if (route_ == Route::eager) {
        step_ = Step::awaiting_data;
    } else if (!status_.ok() || bytes_ == 0) {
        answer();
    } else if (route_ == Route::pipeline) {
        pull({});
    } else if (const Status status = attempt([&] { start_direct(); }); !status.ok()) {
        pull(status.cause);
    }
}

std::vector<copy::Source> Incoming::sources_in(const cuda::ContextPtr& context) {
    const layout::Range wanted{0, bytes_};
    if (peer_of(peer_).rank == services_.job.rank) {
        if (services_.copier.sole_context(memory::survey(offer_.layout, wanted)) != context) {
            throw Error(Code::cuda, "the two buffers belong to different contexts");
        }
        return {{offer_.layout, copy::kAnywhere, wanted, nullptr}};
    }
    std::vector<copy::Source> sources;
    for (const auto& [shared, stream] : offer_.segments) {
        if (const layout::Range part = layout::intersection(stream, wanted); !part.empty()) {
            peer::Import import = services_.imports.map(peer_, shared, context);
            const auto here = static_cast<std::int64_t>(import->get());
            sources.push_back({offer_.layout.shifted(here - shared.addresses.begin),
                               {here, here + shared.addresses.size()},
                               part,
                               std::move(import)});
        }
    }
    return sources;
}

void Incoming::start_direct() {
    if (remote()) {
        throw Error(Code::transport, "the peer is on another node, or UCXVMM_SAME_NODE is off");
    }
    const cuda::ContextPtr context = services_.copier.sole_context(buffer_);
    if (!context) {
        throw Error(Code::buffer, "the receive buffer is not all in the memory of one GPU");
    }
    const std::vector<copy::Source> sources = sources_in(context);
    ticket_ = std::make_shared<copy::Ticket>(Route::direct);
    services_.copier.transfer(sources, buffer_, ticket_);
    step_ = Step::copying;
}

void Incoming::pull(const std::string& reason) {
    if (!reason.empty()) {
        explain_once("receiving by the pipeline: " + reason);
    }
    route_ = Route::pipeline;
    step_ = Step::streaming;
    outstanding_ = bytes_;
    services_.channel.send(peer_, Verb::pull, number_, flight_, [&](Writer& out) {
        out.put(bytes_);
        out.put(static_cast<std::uint8_t>(remote()));
    });
}

void Incoming::unpack_data() {
    ticket_ = std::make_shared<copy::Ticket>(Route::eager);
    if (status_.ok()) {
        services_.copier.unpack(std::span(data_).first(static_cast<std::size_t>(bytes_)), buffer_,
                                0, ticket_);
    }
    step_ = Step::copying;
}

void Incoming::finish_copy() {
    if (route_ == Route::direct && !ticket_->status().ok()) {
        pull(ticket_->status().cause);
    } else {
        status_.keep_first(ticket_->status());
        answer();
    }
}

// False if there is no staging for it yet.
bool Incoming::fetch(Chunk& chunk) {
    Piece piece;
    piece.range = chunk.range();
    std::byte* into = nullptr;
    if (buffer_.touches_gpu()) {
        auto lease = services_.copier.try_lease(copy::Use::receiving, piece.range.size(), buffer_);
        if (!lease) {
            return false;
        }
        piece.lease = *std::move(lease);
        into = piece.lease.data;
    } else if (buffer_.layout.contiguous()) {
        into = layout::pointer_to(buffer_.layout.origin + piece.range.begin);
    } else {
        piece.scratch.resize(static_cast<std::size_t>(piece.range.size()));
        into = piece.scratch.data();
    }
    chunk.fetch(into, pieces_.emplace_back(std::move(piece)).fetching);
    return true;
}

// True once the piece is in the buffer, or has failed.
bool Incoming::settle(Piece& piece) {
    if (piece.fetching->pending > 0) {
        return false;
    }
    if (!piece.unpacking) {
        status_.keep_first(piece.fetching->status);
        piece.unpacking = std::make_shared<copy::Ticket>(Route::pipeline);
        if (status_.ok() && piece.lease.size > 0) {
            services_.copier.unpack(piece.lease, buffer_, piece.range.begin, piece.unpacking);
        } else if (status_.ok() && !piece.scratch.empty()) {
            services_.copier.unpack(piece.scratch, buffer_, piece.range.begin, piece.unpacking);
        }
    }
    if (!piece.unpacking->done()) {
        return false;
    }
    status_.keep_first(piece.unpacking->status());
    return true;
}

// After a failure the remaining chunks are dropped as they come, which lets the sender finish.
State Incoming::stream() {
    status_.keep_first(attempt([&] {
        while (!chunks_.empty() && status_.ok() && fetch(*chunks_.front())) {
            chunks_.pop_front();
        }
    }));
    pieces_.remove_if([&](Piece& piece) { return settle(piece); });
    if (!status_.ok()) {
        chunks_.clear();
    }
    if (!chunks_.empty() || !pieces_.empty()) {
        return State::busy;
    }
    if (outstanding_ > 0) {
        return State::waiting;
    }
    answer();
    return State::busy;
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
    if (step_ == Step::awaiting_data) {
        if (data_.empty() && !sender_failed_) {
            return State::waiting;
        }
        unpack_data();
    }
    if (step_ == Step::copying && ticket_->done()) {
        finish_copy();
    }
    if (step_ == Step::streaming && stream() == State::waiting) {
        return State::waiting;
    }
    // The answer must have left, or the sender would depend on our next MPI call.
    if (step_ != Step::answering || flight_->pending > 0) {
        return State::busy;
    }
    status_.keep_first(flight_->status);
    if (bytes_ < offer_.bytes) {
        status_.keep_first(truncation(bytes_));
    }
    count_received(route_, bytes_);
    services_.complete(operation_, status_, offer_.tag, bytes_);
    return State::finished;
}

}  // namespace ucxvmm::transport
