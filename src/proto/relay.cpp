// On one node, for GPU memory that cannot be exported: the sender packs into staging on its GPU,
// which the receiver maps and unpacks.
#include "base/trace.hpp"
#include "layout/canonical.hpp"
#include "proto/pipelined.hpp"
#include "proto/sharing.hpp"

namespace ucxvmm::proto {
namespace {

constexpr std::int64_t kSlabsPerPeer = 2;

class Relay final : public Pipelined {
    [[nodiscard]] Route route() const override { return Route::relay; }

    bool serves(Send& send) const override {
        return SentPieces::of(send).in_one_context && !send.peer->remote && send.peer->takes_relay;
    }

    // A process cannot map its own staging.
    bool serves(Receive& receive) const override {
        const Peer& peer = *receive.peer;
        const cuda::ContextPtr& context = ReceivedPieces::of(receive).context;
        return context && !peer.remote && !peer.own_rank && peer.no_relay_in.lock() != context;
    }

    bool prepare(Send& send, SentPiece& piece) const override {
        const std::int64_t slab_bytes = exec::Copier::device_slab_bytes();
        if (send.peer->relayed_bytes >= kSlabsPerPeer * slab_bytes ||
            !SentPieces::of(send).stage(piece, true, slab_bytes)) {
            return false;
        }
        if (piece.route == this) {
            const memory::Mapping slab = memory::mapping_at(piece.lease.addresses().begin);
            piece.slab = send.worker.exports.share({&slab, 1}, send.peer->id()).front();
            send_revocations(send.worker);
        }
        return true;
    }

    void post(Send& send, SentPiece& piece) const override {
        send.tell_value(Verb::relay, link::RelayedPiece{*piece.slab, piece.lease.addresses().begin,
                                                        piece.range});
    }

    // For a sender that has fallen back.
    std::byte* place(Receive& receive, ReceivedPiece& piece) const override {
        return pinned_pipeline().place(receive, piece);
    }
};

}  // namespace

void answer_relay(Receive& receive, Range range, const Status& status) {
    if (!status.ok()) {
        ReceivedPieces::of(receive).outstanding += range.size();
        receive.route = Route::pipeline;
    }
    receive.tell_status(Verb::relayed, status, range);
}

void on_relay(Receive& receive, Reader in) {
    ReceivedPieces& pieces = ReceivedPieces::of(receive);
    const auto [slab, address, range] = link::read_relayed_piece(in);
    pieces.expect(receive, range, receive.bytes);
    Reader::require(pieces.context != nullptr);
    receive.route = Route::relay;
    const Trace trace("relay", "map and enqueue");
    peer::Import import;
    const Status status = attempt([&, &shared = slab] {
        if (!pieces.context->alive()) {
            throw Error(Code::memory, "the context that was to map the staging has ended");
        }
        import = receive.worker.imports.map(receive.peer->id(), shared, pieces.context).value();
    });
    if (!status.ok()) {
        if (status.code != Code::memory) {
            receive.peer->no_relay_in = pieces.context;
        }
        return answer_relay(receive, range, status);
    }
    const std::int64_t here = import.address + (address - slab.addresses.begin);
    const exec::Source source{layout::bytes_at(here - range.begin, range.end), kernel::kAnywhere,
                              range, std::move(import.hold)};
    ReceivedPiece& piece = pieces.relayed.emplace_back(ReceivedPiece{range});
    exec::renew(piece.unpacking, Route::relay);
    receive.worker.copier.transfer(source, *receive.place.buffer, piece.unpacking);
}

void on_relayed(Send& send, Reader in) {
    SentPieces& pieces = SentPieces::of(send);
    const auto range = in.get<Range>();
    const Status status = in.get_status();
    const auto piece = std::ranges::find(pieces.relayed, range, &SentPiece::range);
    Reader::require(piece != pieces.relayed.end());
    if (!status.ok()) {
        pieces.fall_back(status.cause);
        pieces.unpacked.push_back(range);
        pieces.unsent += range.size();
    }
    pieces.release(*piece);
    pieces.relayed.erase(piece);
}

const Pipelined& relay() {
    static constexpr Relay protocol;
    return protocol;
}

}  // namespace ucxvmm::proto
