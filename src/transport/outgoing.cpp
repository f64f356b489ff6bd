#include "transport/outgoing.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "peer/node.hpp"

namespace ucxvmm::transport {
namespace {

// Enough to overlap packing, sending and unpacking, and little enough that a receiver which is
// slow to fetch leaves most of the pool to others.
constexpr std::int64_t kStagedBytesPerPeer = 8 * copy::kSlabBytes;

}  // namespace

Outgoing::Outgoing(Services& services, std::uint64_t number, PeerId peer, memory::Buffer buffer,
                   ucxvmm_operation* operation)
    : services_(services),
      number_(number),
      peer_id_(peer),
      peer_(services.peers[peer]),
      buffer_(std::move(buffer)),
      operation_(operation) {}

Distance Outgoing::distance() const {
    if (peer_.remote || !settings().same_node) {
        return Distance::remote;
    }
    return peer_of(peer_id_).rank == services_.job.rank ? Distance::same_process
                                                        : Distance::maybe_same_node;
}

void Outgoing::share(Offer& offer) {
    for (const memory::Segment& segment : buffer_.segments) {
        auto shared = services_.exports.share(segment.mapping, peer_id_);
        offer.segments.push_back({*shared, segment.stream});
        exports_.push_back(std::move(shared));
    }
}

void Outgoing::announce(std::uint64_t tag, bool synchronous) {
    Choice choice = choose_route(buffer_, distance());
    Offer offer{tag, buffer_.layout.size(), peer::node_identity(), {}, synchronous, buffer_.layout,
                {}};
    if (choice.route == Route::direct && distance() != Distance::same_process) {
        if (const Status status = attempt([&] { share(offer); }); !status.ok()) {
            choice = {Route::pipeline, status.cause};
        }
        services_.send_revocations();
    }
    if (choice.route == Route::pipeline) {
        explain_once("sending by the pipeline: " + choice.reason);
    }
    offer.route = route_ = choice.route;
    if (route_ == Route::eager) {
        wanted_ = offer.bytes;
        awaits_done_ = synchronous;
    }
    services_.channel.send(peer_id_, Verb::offer, number_, flight_,
                           [&](Writer& out) { write_offer(offer, peer_.encoder, out); });
    services_.channel.send_marker(peer_id_, tag, flight_);
}

void Outgoing::on_pull(Reader in) {
    const auto wanted = in.get<std::int64_t>();
    Reader::require(wanted_ == 0 && wanted > 0 && wanted <= buffer_.layout.size());
    peer_.remote = in.get<std::uint8_t>() != 0;
    wanted_ = wanted;
    route_ = Route::pipeline;
}

void Outgoing::on_done(Reader in) {
    if (const Status status = in.get_status(); !status.ok()) {
        status_.keep_first({status.code, "at the receiver: " + status.cause});
    }
    awaits_done_ = false;
}

void Outgoing::pack_more() {
    const bool eager = route_ == Route::eager;
    while (packed_ < wanted_ && (eager || peer_.staged_bytes < kStagedBytesPerPeer)) {
        const std::int64_t size = std::min(copy::kSlabBytes, wanted_ - packed_);
        auto lease = services_.copier.try_lease(eager ? copy::Use::eager : copy::Use::sending, size,
                                                buffer_);
        if (!lease) {
            return;
        }
        const Piece& piece = pieces_.emplace_back(
            Piece{packed_, *std::move(lease), std::make_shared<copy::Ticket>(route_)});
        peer_.staged_bytes += size;
        packed_ += size;
        services_.copier.pack(buffer_, piece.position, piece.lease, piece.packing);
        if (size == copy::kSlabBytes) {  // in a batch, the first chunk would wait for the last
            services_.copier.launch();
        }
    }
}

void Outgoing::send_packed() {
    for (; !pieces_.empty() && pieces_.front().packing->done(); pieces_.pop_front()) {
        const Piece& piece = pieces_.front();
        status_.keep_first(piece.packing->status());
        if (status_.ok() && route_ == Route::pipeline) {
            const Posted& posted =
                posted_.emplace_back(Posted{piece.lease.size, std::make_shared<Flight>()});
            services_.channel.send_chunk(peer_id_, number_, piece.position, piece.lease,
                                         posted.flight);
        } else {
            peer_.staged_bytes -= piece.lease.size;
        }
        if (status_.ok() && route_ == Route::eager) {
            services_.channel.send(peer_id_, Verb::data, number_, flight_, [&](Writer& out) {
                out.put_raw({piece.lease.data, static_cast<std::size_t>(piece.lease.size)});
            });
        }
        sent_ += status_.ok() ? piece.lease.size : 0;
    }
}

void Outgoing::reap_posted() {
    for (; !posted_.empty() && posted_.front().flight->pending == 0; posted_.pop_front()) {
        status_.keep_first(posted_.front().flight->status);
        peer_.staged_bytes -= posted_.front().bytes;
    }
}

State Outgoing::advance() {
    send_packed();
    reap_posted();
    if (status_.ok()) {
        status_ = attempt([&] { pack_more(); });
    }
    if (!status_.ok() && pieces_.empty() && sent_ < wanted_) {
        wanted_ = sent_;
        services_.channel.send(peer_id_, Verb::failed, number_, flight_, [&](Writer& out) {
            out.put(sent_);
            out.put_status(status_);
        });
    }
    if (sent_ < wanted_ || !posted_.empty() || flight_->pending > 0) {
        return State::busy;
    }
    if (awaits_done_ && flight_->status.ok()) {
        return State::waiting;
    }
    status_.keep_first(flight_->status);
    count_sent(route_, buffer_.layout.size());
    services_.complete(operation_, status_, 0, 0);
    return State::finished;
}

}  // namespace ucxvmm::transport
