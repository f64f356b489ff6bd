#include "transport/feed.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/log.hpp"
#include "base/trace.hpp"
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "transport/route.hpp"

namespace ucxvmm::transport {
namespace {

using layout::Range;

// Enough to overlap packing, sending and unpacking.
constexpr std::int64_t kChunksPerPeer = 8;
constexpr std::int64_t kRelaySlabsPerPeer = 2;
// A shorter piece costs more in messages than in bytes.
constexpr std::int64_t kLeastPieceBytes = std::int64_t{64} << 10;

// A receive may never be posted, so only one piece at a time is packed ahead of it.
std::atomic<bool>& someone_anticipates() {
    static std::atomic<bool> flag;
    return flag;
}

}  // namespace

Feed::Feed(Services& services, std::uint64_t number, PeerId peer, const memory::Buffer& buffer)
    : services_(services),
      number_(number),
      peer_id_(peer),
      peer_(services.peers[peer]),
      buffer_(buffer) {}

Feed::~Feed() {
    for (const Piece& piece : packing_) {
        retire(piece);
    }
    if (anticipating_) {
        someone_anticipates() = false;
    }
}

void Feed::anticipate(Way way) {
    anticipating_ = !someone_anticipates().exchange(true);
    attempt([&] {
        way_ = way;
        if (Piece piece{way_, {0, buffer_.layout.size()}}; anticipating_ && prepare(piece)) {
            pack(std::move(piece));
            services_.copier.launch();
        }
    });
}

void Feed::start(Way way, std::int64_t bytes) {
    way_ = way;
    started_ = true;
    unsent_ = wanted_ = bytes;
    Range rest{0, bytes};
    for (Piece& ahead : packing_) {
        ahead.wanted = way == ahead.way && rest.covers(ahead.range);
        rest.begin = ahead.wanted ? ahead.range.end : 0;
    }
    if (!rest.empty()) {
        unpacked_.push_back(rest);
    }
    if (std::exchange(anticipating_, false)) {
        someone_anticipates() = false;
    }
}

Route Feed::route() const {
    switch (way_) {
        case Way::eager:
            return Route::eager;
        case Way::relay:
            return Route::relay;
        case Way::in_place:
            return Route::zero_copy;
        default:
            return Route::pipeline;
    }
}

std::int64_t& Feed::staged_for(const Piece& piece) {
    return piece.way == Way::relay ? peer_.relayed_bytes : peer_.staged_bytes;
}

// Cuts the piece to size and finds it a place. False if it must wait for one.
bool Feed::prepare(Piece& piece) {
    const bool relay = way_ == Way::relay;
    const std::int64_t most = relay ? exec::Copier::device_slab_bytes() : exec::kChunkBytes;
    if (way_ != Way::eager &&
        staged_for(piece) >= most * (relay ? kRelaySlabsPerPeer : kChunksPerPeer)) {
        return false;
    }
    piece.range.end = std::min(piece.range.end, piece.range.begin + most);
    if (way_ == Way::in_place) {
        const Range run = run_in_one_mapping(buffer_, piece.range);
        piece.range.end = piece.range.begin + run.size();
        piece.lease = {layout::pointer_to(run.begin), run.size(), true, {}};
    } else if (!buffer_.touches_gpu() && buffer_.layout.contiguous()) {
        piece.lease = {layout::pointer_to(buffer_.layout.origin + piece.range.begin),
                       piece.range.size()};
    } else if (!buffer_.touches_gpu()) {
        piece.lease = exec::heap_lease(piece.range.size());
    } else if (!stage(piece)) {
        return false;
    }
    if (piece.way == Way::relay) {
        const memory::Mapping slab = memory::mapping_at(layout::address_of(piece.lease.data));
        piece.shared = services_.exports.share({&slab, 1}, peer_id_).front();
        services_.send_revocations();
    } else if (piece.lease.on_device) {
        piece.registration = services_.registrar.cover(piece.lease.addresses());
    }
    return true;
}

bool Feed::claim(Piece& piece, Way way) {
    const std::int64_t most =
        way == Way::relay ? piece.range.size() : std::min(piece.range.size(), exec::kChunkBytes);
    const std::int64_t held = way == Way::relay ? peer_.relayed_bytes : peer_.staged_bytes;
    auto lease = way == Way::eager ? services_.copier.try_lease_eager(most, buffer_)
                                   : services_.copier.try_claim(
                                         exec::Use::sending, way != Way::pinned,
                                         {std::min(most, kLeastPieceBytes), most, held}, buffer_);
    if (!lease) {
        return false;
    }
    piece.way = way;
    piece.range.end = piece.range.begin + lease->size;
    piece.lease = *std::move(lease);
    return true;
}

// A piece waits only for staging that its own peer will give back. Other peers may be out of MPI.
bool Feed::stage(Piece& piece) {
    if (claim(piece, way_)) {
        return true;
    }
    if (way_ == Way::eager || !started_ || peer_.staged_bytes + peer_.relayed_bytes > 0) {
        return false;
    }
    explain_once("sending through host memory: the staging is in use for other peers");
    if (way_ == Way::pinned || !claim(piece, Way::pinned)) {
        piece.way = Way::spill;
        piece.range.end = std::min(piece.range.end, piece.range.begin + kLeastPieceBytes);
        piece.lease = exec::heap_lease(piece.range.size());
    }
    return true;
}

void Feed::fall_back(const std::string& cause) {
    explain_once("sending through pinned host memory: " + cause);
    way_ = Way::pinned;
}

void Feed::pack(Piece piece) {
    const Trace trace(name_of(route()), "pack");
    count(piece);
    piece.packing = std::make_shared<exec::Ticket>(route());
    if (piece.way == Way::spill) {
        const memory::Buffer heap{
            layout::bytes_at(piece.lease.addresses().begin, piece.lease.size), {}, true};
        piece.packing->record(attempt(
            [&] { services_.copier.copy(buffer_, piece.range.begin, heap, 0, piece.lease.size); }));
    } else if (piece.lease.hold) {  // or else it is the buffer itself
        services_.copier.pack(buffer_, piece.range.begin, piece.lease, piece.packing);
    }
    if (piece.range.size() >= exec::kChunkBytes) {  // in a batch it would wait for the last
        services_.copier.launch();
    }
    packing_.push_back(std::move(piece));
}

void Feed::pack_more() {
    while (!unpacked_.empty() && status_.ok()) {
        Piece piece{way_, unpacked_.front()};
        bool ready = false;
        if (const Status status = attempt([&] { ready = prepare(piece); }); !status.ok()) {
            if (way_ == Way::pinned || way_ == Way::eager) {
                status_ = status;
            } else {
                fall_back(status.cause);
            }
            continue;
        }
        if (!ready) {
            return;
        }
        if ((unpacked_.front().begin = piece.range.end) == unpacked_.front().end) {
            unpacked_.pop_front();
        }
        pack(std::move(piece));
    }
}

void Feed::send(Piece& piece) {
    const Trace trace(name_of(route()), "send");
    Channel& channel = services_.channel;
    piece.flight = std::make_shared<Flight>();
    unsent_ -= piece.range.size();
    if (piece.way == Way::eager) {
        channel.send(peer_id_, Verb::data, number_, piece.flight, [&](Writer& out) {
            out.put_raw({piece.lease.data, static_cast<std::size_t>(piece.lease.size)});
        });
        piece.lease = {};  // a peer that is slow must not hold up the eager sends to others
    } else if (piece.way == Way::relay) {
        channel.send(peer_id_, Verb::relay, number_, notices_, [&](Writer& out) {
            out.put(RelayedPiece{*piece.shared, layout::address_of(piece.lease.data), piece.range});
        });
    } else {
        channel.send_chunk(peer_id_, number_, piece.range.begin, piece.lease,
                           piece.registration.get(), piece.flight);
    }
}

// No other message waits for a piece that was packed ahead, as its receive may never be posted.
void Feed::count(Piece& piece) {
    if (started_ && !std::exchange(piece.counted, true)) {
        staged_for(piece) += piece.range.size();
    }
}

void Feed::retire(const Piece& piece) {
    staged_for(piece) -= piece.counted ? piece.range.size() : 0;
}

void Feed::on_relayed(Reader in) {
    const auto range = in.get<Range>();
    const Status status = in.get_status();
    const auto piece = std::find_if(relayed_.begin(), relayed_.end(),
                                    [&](const Piece& one) { return one.range == range; });
    Reader::require(piece != relayed_.end());
    if (!status.ok()) {
        fall_back(status.cause);
        unpacked_.push_back(range);
        unsent_ += range.size();
    }
    retire(*piece);
    relayed_.erase(piece);
}

State Feed::advance() {
    if (!started_) {
        return packing_.empty() || packing_.front().packing->done() ? State::finished : State::busy;
    }
    if (!packing_.empty()) {
        count(packing_.front());
    }
    while (!packing_.empty() && packing_.front().packing->done()) {
        Piece& piece = packing_.front();
        if (piece.wanted) {
            status_.keep_first(piece.packing->status());
        }
        if (piece.wanted && status_.ok()) {
            send(piece);
            auto& next = piece.way == Way::relay ? relayed_ : posted_;
            next.splice(next.end(), packing_, packing_.begin());
        } else {
            retire(piece);
            packing_.pop_front();
        }
    }
    for (; !posted_.empty() && posted_.front().flight->pending == 0; posted_.pop_front()) {
        status_.keep_first(posted_.front().flight->status);
        retire(posted_.front());
    }
    pack_more();
    status_.keep_first(notices_->status);
    if (!status_.ok() && packing_.empty() && relayed_.empty() && unsent_ > 0) {
        services_.channel.send(peer_id_, Verb::failed, number_, notices_, [&](Writer& out) {
            out.put(wanted_ - std::exchange(unsent_, 0));
            out.put_status(status_);
        });
    }
    if (unsent_ > 0 || !packing_.empty() || !posted_.empty() || notices_->pending > 0) {
        return State::busy;
    }
    return relayed_.empty() ? State::finished : State::waiting;
}

}  // namespace ucxvmm::transport
