// For everything else: chunks are packed, sent and unpacked, through staging on the GPU if the NIC
// reaches it, or else through pinned memory.
#include "base/log.hpp"
#include "proto/choice.hpp"
#include "proto/pipelined.hpp"

namespace ucxvmm::proto {
namespace {

bool nic_reaches_staging(const Transfer& transfer) {
    return transfer.peer->remote && reaches_staging(transfer.worker.registrar.abilities());
}

std::byte* place_on_heap(ReceivedPiece& piece) {
    piece.on_heap = true;
    return (piece.lease = exec::heap_lease(piece.range.size())).data;
}

class Pipeline final : public Pipelined {
  public:
    constexpr explicit Pipeline(bool on_device) : on_device_(on_device) {}

  private:
    [[nodiscard]] Route route() const override { return Route::pipeline; }

    bool serves(Send& send) const override {
        return !on_device_ || (SentPieces::of(send).in_one_context && nic_reaches_staging(send));
    }

    bool serves(Receive& receive) const override {
        return !on_device_ || (ReceivedPieces::of(receive).context && nic_reaches_staging(receive));
    }

    bool prepare(Send& send, SentPiece& piece) const override {
        if (send.peer->staged_bytes >= kMostStagedBytes) {
            return false;
        }
        const Buffer& buffer = *send.place.buffer;
        if (!buffer.touches_gpu()) {
            piece.range.end = std::min(piece.range.end, piece.range.begin + exec::kChunkBytes);
            piece.lease =
                buffer.layout.contiguous()
                    ? exec::Lease{layout::pointer_to(buffer.layout.origin + piece.range.begin),
                                  piece.range.size()}
                    : exec::heap_lease(piece.range.size());
            return true;
        }
        if (!SentPieces::of(send).stage(piece, on_device_, exec::kChunkBytes)) {
            return false;
        }
        if (piece.lease.on_device) {
            piece.registration = send.worker.registrar.cover(piece.lease.addresses());
        }
        return true;
    }

    std::byte* place(Receive& receive, ReceivedPiece& piece) const override {
        const Buffer& buffer = *receive.place.buffer;
        if (!buffer.touches_gpu()) {
            return buffer.layout.contiguous()
                       ? layout::pointer_to(buffer.layout.origin + piece.range.begin)
                       : place_on_heap(piece);
        }
        const std::int64_t size = piece.range.size();
        const std::int64_t held = receive.peer->fetching_bytes;
        if (held >= kMostStagedBytes) {
            return nullptr;
        }
        auto lease = receive.worker.copier.try_claim(exec::Use::receiving, on_device_,
                                                     {size, size, held}, buffer);
        // It waits only for what its own peer will give back. Other peers may be out of MPI.
        if (!lease && held > 0) {
            return nullptr;
        }
        piece.staged_bytes = size;
        if (!lease) {
            explain_once("receiving through the heap: the staging is in use for other peers");
            return place_on_heap(piece);
        }
        if (on_device_) {
            piece.registration = receive.worker.registrar.cover(lease->addresses());
        }
        return (piece.lease = *std::move(lease)).data;
    }

    bool on_device_;
};

}  // namespace

const Pipelined& device_pipeline() {
    static constexpr Pipeline protocol(true);
    return protocol;
}

const Pipelined& pinned_pipeline() {
    static constexpr Pipeline protocol(false);
    return protocol;
}

}  // namespace ucxvmm::proto
