#include "base/log.hpp"
#include "base/trace.hpp"
#include "proto/pipelined.hpp"

namespace ucxvmm::proto {
namespace {

void ask(Receive& receive) {
    receive.place.buffer = receive.place.as_buffer();
    auto pieces = std::make_unique<ReceivedPieces>();
    pieces->outstanding = receive.bytes;
    attempt([&] { pieces->context = receive.worker.copier.sole_context(*receive.place.buffer); });
    receive.extension = std::move(pieces);
    receive.protocol = &choose_pipelined(receive);
    receive.route = Route::pipeline;
    receive.tell_value(Verb::cts, link::Cts{receive.bytes, receive.peer->remote ? 1U : 0U,
                                            receive.protocol == &relay() ? 1U : 0U});
}

std::byte* find_place(Receive& receive, ReceivedPiece& piece) {
    if (receive.protocol != &pinned_pipeline()) {
        std::byte* found = nullptr;
        const Status status = attempt([&] { found = route_of(receive).place(receive, piece); });
        if (status.ok()) {
            return found;
        }
        explain_once("receiving through pinned host memory: " + status.cause);
        receive.protocol = &pinned_pipeline();
        piece = {piece.range};
    }
    return pinned_pipeline().place(receive, piece);
}

void fetch_chunks(Receive& receive, ReceivedPieces& pieces) {
    for (; !pieces.chunks.empty() && receive.status.ok(); pieces.chunks.pop_front()) {
        ReceivedPiece piece{pieces.chunks.front()->range()};
        std::byte* into = find_place(receive, piece);
        if (into == nullptr) {
            return;
        }
        const Trace trace(name_of(receive.route), "fetch");
        ReceivedPiece& placed = pieces.fetched.emplace_back(std::move(piece));
        receive.peer->fetching_bytes += placed.staged_bytes;
        pieces.chunks.front()->fetch({into, placed.registration.get()}, placed.request);
    }
}

// True once the piece is in the buffer, or has failed. What a NIC has written to the GPU needs no
// flush: CUDA orders it before any kernel that is launched afterwards, ours or the program's.
bool unpack(Receive& receive, ReceivedPiece& piece) {
    if (piece.request.pending()) {
        return false;
    }
    if (!piece.unpacking) {
        const Trace trace(name_of(receive.route), "unpack");
        exec::Copier& copier = receive.worker.copier;
        const Buffer& buffer = *receive.place.buffer;
        receive.status.keep_first(piece.request.status());
        receive.worker.channel.fail(piece.request.status());  // UCX may not tell the sender
        exec::renew(piece.unpacking, Route::pipeline);
        if (receive.status.ok() && piece.on_heap) {
            copier.unpack(std::span{piece.lease.data, static_cast<std::size_t>(piece.lease.size)},
                          buffer, piece.range.begin, piece.unpacking);
        } else if (receive.status.ok() && piece.lease.size > 0) {
            copier.unpack(piece.lease, buffer, piece.range.begin, piece.unpacking);
        }
    }
    if (!piece.unpacking->done()) {
        return false;
    }
    receive.status.keep_first(piece.unpacking->status());
    receive.peer->fetching_bytes -= piece.staged_bytes;
    return true;
}

}  // namespace

void ReceivedPieces::expect(const Receive& receive, Range range, std::int64_t most) {
    Reader::require(Range{0, receive.bytes}.covers(range) && !range.empty() &&
                    range.size() <= std::min(most, outstanding));
    outstanding -= range.size();
}

void on_chunk(Receive& receive, std::unique_ptr<link::Chunk> chunk) {
    Reader::require(receive.extension != nullptr);
    ReceivedPieces::of(receive).expect(receive, chunk->range(), exec::kChunkBytes);
    ReceivedPieces::of(receive).chunks.push_back(std::move(chunk));
}

void Pipelined::handle(Receive& receive, const link::Message& message) const {
    Reader::require(receive.extension != nullptr);
    if (message.verb == Verb::relay) {
        return on_relay(receive, message.body);
    }
    Reader::require(message.verb == Verb::failed);
    receive.on_failed(message.body);
    ReceivedPieces::of(receive).outstanding = 0;
}

// After a failure the remaining pieces are dropped as they come, which lets the sender finish.
State Pipelined::progress(Receive& receive) const {
    if (!receive.extension) {
        if (!receive.status.ok() || receive.bytes == 0) {
            return receive.answer();
        }
        ask(receive);
    }
    ReceivedPieces& pieces = ReceivedPieces::of(receive);
    receive.status.keep_first(attempt([&] { fetch_chunks(receive, pieces); }));
    pieces.fetched.remove_if([&](ReceivedPiece& piece) { return unpack(receive, piece); });
    pieces.relayed.remove_if([&](const ReceivedPiece& piece) {
        const bool done = piece.unpacking->done();
        if (done) {
            answer_relay(receive, piece.range, piece.unpacking->status());
        }
        return done;
    });
    if (!receive.status.ok()) {
        pieces.chunks.clear();
    }
    if (!pieces.chunks.empty() || !pieces.fetched.empty() || !pieces.relayed.empty()) {
        return State::busy;
    }
    return pieces.outstanding > 0 ? State::waiting : receive.answer();
}

}  // namespace ucxvmm::proto
