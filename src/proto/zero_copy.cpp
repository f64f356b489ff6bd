// Between nodes, for long blocks that the NIC can register: UCX moves the bytes in place.
#include "base/log.hpp"
#include "proto/choice.hpp"
#include "proto/pipelined.hpp"

namespace ucxvmm::proto {
namespace {

bool suits(const Transfer& transfer) {
    if (!transfer.peer->remote) {
        return false;
    }
    const NicChoice choice =
        choose_nic_path(*transfer.place.buffer, transfer.worker.registrar.abilities());
    if (choice.path != NicPath::in_place) {
        explain_once((transfer.sending ? "not sending in place: " : "not receiving in place: ") +
                     choice.reason);
    }
    return choice.path == NicPath::in_place;
}

class ZeroCopy final : public Pipelined {
    [[nodiscard]] Route route() const override { return Route::zero_copy; }

    bool serves(Send& send) const override {
        return SentPieces::of(send).in_one_context && suits(send);
    }

    bool serves(Receive& receive) const override {
        return ReceivedPieces::of(receive).context && suits(receive);
    }

    bool prepare(Send& send, SentPiece& piece) const override {
        if (send.peer->staged_bytes >= kMostStagedBytes) {
            return false;
        }
        piece.range.end = std::min(piece.range.end, piece.range.begin + exec::kChunkBytes);
        const Range run = run_in_one_mapping(*send.place.buffer, piece.range);
        piece.range.end = piece.range.begin + run.size();
        piece.lease = {layout::pointer_to(run.begin), run.size(), true, {}};
        piece.registration = send.worker.registrar.cover(run);
        return true;
    }

    std::byte* place(Receive& receive, ReceivedPiece& piece) const override {
        const Range run = run_in_one_mapping(*receive.place.buffer, piece.range);
        if (run.size() < piece.range.size()) {
            return (device_pipeline().serves(receive) ? device_pipeline() : pinned_pipeline())
                .place(receive, piece);
        }
        piece.registration = receive.worker.registrar.cover(run);
        receive.route = Route::zero_copy;
        return layout::pointer_to(run.begin);
    }
};

}  // namespace

const Pipelined& zero_copy() {
    static constexpr ZeroCopy protocol;
    return protocol;
}

}  // namespace ucxvmm::proto
