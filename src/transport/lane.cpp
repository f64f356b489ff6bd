// Sends, arrivals and progress. Receives and probes are in lane_matching.cpp, and puts and gets
// in lane_windows.cpp.
#include "transport/lane.hpp"

#include <algorithm>

#include "base/reserve.hpp"
#include "base/trace.hpp"
#include "peer/node.hpp"

namespace ucxvmm::transport {
namespace {

// UCX hands over a few messages per poll. Taking all that are there lets them share a launch.
constexpr int kMostPolls = 256;
// How soon memory that we have freed is let go by the peers that mapped it.
constexpr std::chrono::milliseconds kChorePeriod{100};
constexpr std::size_t kChecksPerChore = 128;
constexpr unsigned kPollsPerClockReading = 64;

}  // namespace

Lane::Lane(const ucxvmm_job& job, exec::Copier& copier, registration::Registrar& registrar,
           int index, ucp_worker_h worker)
    : services_(job, copier, registrar, index, worker), worker_(worker) {}

void Lane::send(PeerId peer, std::uint64_t tag, bool synchronous, memory::Buffer&& buffer,
                const Status& failure, ucxvmm_operation* operation) {
    start(peer, {tag, synchronous}, std::move(buffer), operation).fail(failure);
}

Outgoing& Lane::start(PeerId peer, const Heading& heading, memory::Buffer&& buffer,
                      ucxvmm_operation* operation) {
    if (busy_.size() == busy_.capacity()) {  // nothing may fail once the offer has left
        busy_.reserve(2 * busy_.size() + 1);
    }
    const std::uint64_t number = ++last_number_;
    Outgoing& transfer =
        outgoing_.try_emplace(number, services_, number, peer, std::move(buffer), operation)
            .first->second;
    try {
        transfer.announce(heading);
    } catch (...) {
        outgoing_.erase(number);
        throw;
    }
    return wake(transfer);
}

template <class Side>
Side& Lane::wake(Side& transfer) {
    if (!std::exchange(transfer.polled, true) && transfer.backlog().enter(transfer)) {
        busy_.emplace_back(&transfer);
    }
    return transfer;
}

template <class Side>
void Lane::retire(Side* transfer, State state) {
    transfer->polled = false;
    if (Backlog::Link* next = transfer->backlog().leave()) {
        busy_.emplace_back(static_cast<Side*>(next));
    }
    if (state == State::finished) {
        erase(*transfer);
    }
}

Incoming& Lane::wake_incoming(Key key) {
    const auto found = incoming_.find(key);
    Reader::require(found != incoming_.end());
    return wake(found->second);
}

Outgoing& Lane::wake_outgoing(std::uint64_t number) {
    const auto found = outgoing_.find(number);
    Reader::require(found != outgoing_.end());
    return wake(found->second);
}

Incoming& Lane::admit(Key key, Offer&& offer) {
    PeerState& peer = services_.peers[key.first];
    Reader::require(!offer.layout.node || !offer.segments.empty() || services_.is_self(key.first));
    peer.remote = peer.remote || offer.node != peer::node_identity();
    const auto [entry, added] =
        incoming_.try_emplace(key, services_, key.second, key.first, std::move(offer));
    Reader::require(added);
    return entry->second;
}

void Lane::on_offer(const Message& message) {
    const Key key{message.from, message.header.subject};
    Reader in = message.body;
    Offer offer = read_offer(in);
    services_.read_layouts(message,
                           [&](layout::Decoder& layouts) { read_source(in, layouts, offer); });
    if (auto receive = pairing_.add_offer(admit(key, std::move(offer)).offer().tag, key)) {
        pair(key, *std::move(receive));
    }
}

void Lane::on_wish(PeerId peer, Reader in) {
    const auto mailbox = in.get<peer::Mailbox::Address>();
    const auto ids = in.get_all<std::uint64_t>();
    Reader::require(!ids.empty() && ids.size() <= peer::kMostDescriptorsAtOnce);
    const Status status = attempt(
        [&] { peer::Mailbox::deliver(mailbox, services_.exports.descriptors_for(ids, peer)); });
    services_.channel.send(peer, Verb::granted, 0, services_.chores,
                           [&](Writer& out) { out.put_status(status); });
}

void Lane::on_on_reply(PeerId peer, Reader in) {
    services_.imports.on_reply(peer, in.get_status());
    services_.send_wish(peer);
    for (const std::uint64_t number : std::exchange(services_.peers[peer].awaiting_grant, {})) {
        if (incoming_.contains({peer, number})) {
            wake_incoming({peer, number});
        }
    }
}

// The sender may have stopped waiting for this, and be done.
void Lane::on_borrowed(Key key, Reader in) {
    const auto outcome = in.get<Borrowing>();
    PeerState& peer = services_.peers[key.first];
    peer.remote = peer.remote || outcome == Borrowing::remote;
    if (outgoing_.contains(key.second)) {
        wake_outgoing(key.second).on_borrowed(outcome == Borrowing::copied);
    }
}

void Lane::handle(const Message& message) {
    const Key key{message.from, message.header.subject};
    switch (message.header.verb) {
        case Verb::offer:
            return on_offer(message);
        case Verb::data:
            return wake_incoming(key).on_data(message.body);
        case Verb::failed:
            return wake_incoming(key).on_failed(message.body);
        case Verb::pull:
            return wake_outgoing(key.second).on_pull(message.body);
        case Verb::relay:
            return wake_incoming(key).on_relay(message.body);
        case Verb::relayed:
            return wake_outgoing(key.second).on_relayed(message.body);
        case Verb::wish:
            return on_wish(key.first, message.body);
        case Verb::granted:
            return on_on_reply(key.first, message.body);
        case Verb::done:
            return wake_outgoing(key.second).on_done(message.body);
        case Verb::borrowed:
            return on_borrowed(key, message.body);
        case Verb::confirmed:
            return wake_incoming(key).on_confirmed();
        case Verb::put:
            return on_put(message);
        case Verb::get:
            return on_get(message);
        case Verb::refused:
            return on_refused(key.second, message.body);
        case Verb::unmap:
            attempt([&] { services_.copier.clear_the_way(); });
            return;
        case Verb::forgotten:
            services_.peers[key.first].encoder = {};
            return;
        default:
            Reader::require(message.header.verb == Verb::revoke);
            services_.imports.forget(key.first, key.second);
    }
}

void Lane::take_arrivals() {
    fault_.keep_first(
        services_.channel.take_messages([&](const Message& message) { handle(message); }));
    while (auto chunk = services_.channel.take_chunk()) {
        const Key key{static_cast<PeerId>(chunk->header().from), chunk->header().transfer};
        wake_incoming(key).on_chunk(std::move(chunk));
    }
}

// Returns whether anything was sent. A send to this same worker can run callbacks that add to
// busy_ meanwhile.
bool Lane::poll_busy() {
    services_.channel.cork();
    services_.now.reset();
    polling_.swap(busy_);
    for (Busy& entry : polling_) {
        std::visit(
            [&](auto& transfer) {
                State state = State::busy;
                fault_.keep_first(attempt([&] { state = transfer->advance(); }));
                if (state == State::busy) {
                    busy_.emplace_back(std::move(transfer));
                } else {
                    retire(transfer, state);
                }
            },
            entry);
    }
    polling_.clear();
    return services_.channel.uncork();
}

void Lane::revoke_freed() {
    services_.exports.check(services_.exports.size());
    services_.send_revocations();
    for (const auto& [peer, state] : services_.peers) {
        if (!state.remote && !services_.is_self(peer)) {
            services_.channel.send(peer, Verb::unmap, 0, services_.chores, [](Writer&) {});
        }
    }
}

void Lane::do_chores() {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_check_) {
        next_check_ = now + kChorePeriod;
        // No operation depends on these, and the next round tries again.
        attempt([&] {
            services_.exports.check(kChecksPerChore);
            services_.send_revocations();
            services_.registrar.check();
            services_.copier.tidy();
        });
    }
}

void Lane::serve() {
    const bool sent = poll_busy();
    // Whatever has just ended lets its transfer take the next step, and that may be its last.
    if ((services_.copier.progress() || sent) && poll_busy()) {
        poll_busy();
    }
}

void Lane::progress() {
    ucp_worker_progress(worker_);
    if (services_.channel.has_arrivals() || !busy_.empty() || !services_.peers.empty() ||
        !fault_.ok()) {
        attend();
    }
}

// Not inlined, so that a lane with only host traffic does not pay for its stack frame.
[[gnu::noinline]] void Lane::attend() {
    stock_reserve();
    if (services_.channel.has_arrivals()) {
        const Trace trace("lane", "arrivals");
        int polls = 0;
        do {
            take_arrivals();
        } while (++polls < kMostPolls && ucp_worker_progress(worker_) != 0);
    }
    fault_.throw_if_failed();
    if (!busy_.empty()) {
        serve();
    } else if (!services_.peers.empty() && !closing_ && ++polls_ % kPollsPerClockReading == 0) {
        do_chores();
    }
    fault_.throw_if_failed();
}

bool Lane::quiet() const {
    return busy_.empty() && services_.chores->pending == 0 &&
           std::none_of(incoming_.begin(), incoming_.end(),
                        [](const auto& entry) { return entry.second.matched(); });
}

}  // namespace ucxvmm::transport
