#include "transport/intake.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/trace.hpp"
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::transport {

using layout::Range;

Intake::Intake(Services& services, std::uint64_t number, PeerId peer, const memory::Buffer& buffer)
    : services_(services), number_(number), peer_(peer), buffer_(buffer) {}

void Intake::pull(std::int64_t bytes, bool remote, const FlightPtr& flight) {
    outstanding_ = bytes_ = bytes;
    flight_ = flight;
    attempt([&] { context_ = services_.copier.sole_context(buffer_); });
    if (remote && context_) {
        const NicChoice choice = choose_nic_path(buffer_, services_.registrar.abilities());
        path_ = choice.path;
        if (!choice.reason.empty()) {
            explain_once("not receiving in place: " + choice.reason);
        }
    }
    // A process cannot map its own staging.
    const bool relay = !remote && context_ &&
                       services_.peers[peer_].no_relay_in.lock() != context_ &&
                       !services_.is_self(peer_);
    services_.channel.send(peer_, Verb::pull, number_, flight_, [&](Writer& out) {
        out.put(Pull{bytes, remote ? 1U : 0U, relay ? 1U : 0U});
    });
}

void Intake::expect(Range range, std::int64_t most) {
    Reader::require(Range{0, bytes_}.covers(range) && !range.empty() &&
                    range.size() <= std::min(most, outstanding_));
    outstanding_ -= range.size();
}

void Intake::on_chunk(std::unique_ptr<Chunk> chunk) {
    expect(chunk->range(), exec::kChunkBytes);
    chunks_.push_back(std::move(chunk));
}

void Intake::on_failed(std::int64_t sent, const Status& status) {
    Reader::require(sent >= 0 && sent <= bytes_);
    outstanding_ -= bytes_ - sent;
    status_.keep_first(status);
}

// A piece that is refused comes again as chunks.
void Intake::answer(Range range, const Status& status) {
    if (!status.ok()) {
        outstanding_ += range.size();
        route_ = Route::pipeline;
    }
    services_.channel.send(peer_, Verb::relayed, number_, flight_, [&](Writer& out) {
        out.put(range);
        out.put_status(status);
    });
}

void Intake::on_relay(Reader in) {
    const auto [slab, address, range] = read_relayed_piece(in);
    expect(range, bytes_);
    Reader::require(context_ != nullptr);
    route_ = Route::relay;
    const Trace trace("relay", "map and enqueue");
    peer::Import import;
    const Status status = attempt([&, &shared = slab] {
        if (!context_->alive()) {
            throw Error(Code::memory, "the context that was to map the staging has ended");
        }
        import = services_.imports.map(peer_, shared, context_).value();
    });
    if (!status.ok()) {
        if (status.code != Code::memory) {
            services_.peers[peer_].no_relay_in = context_;
        }
        return answer(range, status);
    }
    const std::int64_t here = import.address + (address - slab.addresses.begin);
    const exec::Source source{layout::bytes_at(here - range.begin, range.end), kernel::kAnywhere,
                              range, std::move(import.hold)};
    relayed_.push_back({range, std::make_shared<exec::Ticket>(Route::relay)});
    services_.copier.transfer({&source, 1}, buffer_, relayed_.back().copying);
}

std::byte* Intake::place_for_gpu(Piece& piece) {
    if (path_ == NicPath::in_place) {
        if (const Range run = run_in_one_mapping(buffer_, piece.range);
            run.size() == piece.range.size()) {
            piece.registration = services_.registrar.cover(run);
            route_ = Route::zero_copy;
            return layout::pointer_to(run.begin);
        }
    }
    const bool on_device =
        path_ != NicPath::pinned && reaches_staging(services_.registrar.abilities());
    const std::int64_t size = piece.range.size();
    const std::int64_t held = services_.peers[peer_].fetching_bytes;
    auto lease =
        services_.copier.try_claim(exec::Use::receiving, on_device, {size, size, held}, buffer_);
    // It waits only for what its own peer will give back. Other peers may be out of MPI.
    if (!lease && held > 0) {
        return nullptr;
    }
    piece.staged_bytes = size;
    if (!lease) {
        explain_once("receiving through the heap: the staging is in use for other peers");
        piece.scratch.resize(static_cast<std::size_t>(size));
        return piece.scratch.data();
    }
    if (on_device) {
        piece.registration = services_.registrar.cover(lease->addresses());
    }
    piece.lease = *std::move(lease);
    return piece.lease.data;
}

// Where UCX is to put the piece. Null if there is no staging for it yet.
std::byte* Intake::place(Piece& piece) {
    if (!buffer_.touches_gpu()) {
        if (buffer_.layout.contiguous()) {
            return layout::pointer_to(buffer_.layout.origin + piece.range.begin);
        }
        piece.scratch.resize(static_cast<std::size_t>(piece.range.size()));
        return piece.scratch.data();
    }
    if (path_ != NicPath::pinned) {
        std::byte* found = nullptr;
        const Status status = attempt([&] { found = place_for_gpu(piece); });
        if (status.ok()) {
            return found;
        }
        explain_once("receiving through pinned host memory: " + status.cause);
        path_ = NicPath::pinned;
    }
    return place_for_gpu(piece);
}

// True once the piece is in the buffer, or has failed.
bool Intake::settle(Piece& piece) {
    if (piece.fetching->pending > 0) {
        return false;
    }
    if (!piece.unpacking) {
        const Trace trace(name_of(route_), "unpack");
        status_.keep_first(piece.fetching->status);
        piece.unpacking = std::make_shared<exec::Ticket>(Route::pipeline);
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
    services_.peers[peer_].fetching_bytes -= piece.staged_bytes;
    return true;
}

State Intake::advance() {
    status_.keep_first(attempt([&] {
        for (; !chunks_.empty() && status_.ok(); chunks_.pop_front()) {
            Piece piece{chunks_.front()->range()};
            std::byte* into = place(piece);
            if (into == nullptr) {
                return;
            }
            const Trace trace(name_of(route_), "fetch");
            const Piece& placed = pieces_.emplace_back(std::move(piece));
            services_.peers[peer_].fetching_bytes += placed.staged_bytes;
            chunks_.front()->fetch(into, placed.registration.get(), placed.fetching);
        }
    }));
    pieces_.remove_if([&](Piece& piece) { return settle(piece); });
    relayed_.remove_if([&](const Relayed& piece) {
        const bool done = piece.copying->done();
        if (done) {
            answer(piece.range, piece.copying->status());
        }
        return done;
    });
    if (!status_.ok()) {
        chunks_.clear();
    }
    if (!chunks_.empty() || !pieces_.empty() || !relayed_.empty()) {
        return State::busy;
    }
    return outstanding_ > 0 ? State::waiting : State::finished;
}

}  // namespace ucxvmm::transport
