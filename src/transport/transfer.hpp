#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "base/immovable.hpp"
#include "exec/copier.hpp"
#include "layout/canonical.hpp"
#include "layout/wire.hpp"
#include "peer/exports.hpp"
#include "peer/imports.hpp"
#include "registration/registrar.hpp"
#include "transport/backlog.hpp"
#include "transport/channel.hpp"
#include "transport/credit.hpp"

namespace ucxvmm::transport {

// Made at the first contact, so a peer that only exchanges host memory costs nothing.
struct PeerState {
    layout::Encoder encoder;
    layout::Decoder decoder;
    bool remote = false;                        // known to be on another node
    std::int64_t staged_bytes = 0;              // packed for it and not yet fetched
    std::int64_t relayed_bytes = 0;             // likewise, in device staging
    std::int64_t fetching_bytes = 0;            // of staging that waits for its chunks
    bool takes_relay = false;                   // as of its last pull
    std::weak_ptr<cuda::Context> no_relay_in;   // which cannot map its staging
    std::vector<std::uint64_t> awaiting_grant;  // its transfers that lack a VMM handle
    Credit credit;
    Backlog sends;
    Backlog receives;
};

// What the transfers of one lane work with.
struct Services {
    Services(const ucxvmm_job& the_job, exec::Copier& the_copier,
             registration::Registrar& the_registrar, int lane, ucp_worker_h worker)
        : job(the_job),
          copier(the_copier),
          registrar(the_registrar),
          channel(the_job, lane, worker) {}

    // The target of a put or a get has no operation.
    void complete(ucxvmm_operation* operation, const Status& status, std::uint64_t tag,
                  std::int64_t bytes) const {
        if (operation == nullptr) {
            return;
        }
        const ucxvmm_result result{static_cast<ucxvmm_code>(status.code), status.cause.c_str(),
                                   false, tag, bytes};
        job.complete(operation, &result);
    }

    [[nodiscard]] bool is_self(PeerId peer) const { return peer_of(peer).rank == job.rank; }

    // A table may be too large for the memory that is left. Nothing is sent then, so the encoder
    // must forget what it believes the peer to have.
    template <class Write>
    void send_layouts(PeerId peer, Verb verb, std::uint64_t subject, const FlightPtr& flight,
                      Write write) {
        layout::Encoder& layouts = peers[peer].encoder;
        try {
            channel.send(peer, verb, subject, flight, [&](Writer& out) { write(layouts, out); });
        } catch (...) {
            layouts = {};
            throw;
        }
    }

    // Nor may there be memory to take one in. That failure is returned, and any other is thrown.
    template <class Read>
    Status read_layouts(const Message& message, Read read) {
        layout::Decoder& layouts = peers[message.from].decoder;
        const Status status = attempt([&] { read(layouts); });
        if (status.code != Code::memory && !message.cut_short) {
            status.throw_if_failed();
            return {};
        }
        layouts.note_loss();
        channel.send(message.from, Verb::forgotten, 0, chores, [](Writer&) {});
        return {Code::memory, "out of memory for the peer's datatype"};
    }

    // Tells peers of the exports that have been dropped.
    void send_revocations() {
        for (const peer::Revocation& revocation : exports.take_revocations()) {
            channel.send(revocation.peer, Verb::revoke, revocation.id, chores, [](Writer&) {});
        }
    }

    // Asks a peer for the next VMM handles that we lack, if any.
    void send_wish(PeerId peer) {
        if (const auto wish = imports.next_request(peer)) {
            channel.send(peer, Verb::wish, 0, chores, [&](Writer& out) {
                out.put(wish->mailbox);
                out.put_all(wish->ids);
            });
        }
    }

    // The clock is read once for each round of polling.
    Clock::time_point time() { return now ? *now : now.emplace(Clock::now()); }

    const ucxvmm_job& job;
    exec::Copier& copier;
    registration::Registrar& registrar;
    Channel channel;
    peer::Exports exports;
    peer::Imports imports;
    std::unordered_map<PeerId, PeerState> peers;
    std::optional<Clock::time_point> now;
    FlightPtr chores = std::make_shared<Flight>();  // messages that belong to no transfer
};

// In place of the buffer of a transfer that has already failed.
inline memory::Buffer nowhere(std::int64_t bytes) {
    return {layout::bytes_at(0, bytes), {}, true};
}

// A receive buffer. It is classified when the receive is posted, which is usually before anyone
// waits for it. That fails if the allocation is shorter than the type, yet it may hold the message.
struct Target {
    explicit Target(memory::Buffer whole) : buffer(std::move(whole)), classified(true) {}
    explicit Target(const layout::Layout& layout) : buffer{layout, {}} {
        classified = attempt([&] { buffer = memory::classify(layout, {0, layout.size()}); }).ok();
    }
    // Takes a message, stores none of it, and fails at both ends.
    Target(std::int64_t bytes, Status why)
        : buffer(nowhere(bytes)), classified(true), failure(std::move(why)) {}

    memory::Buffer buffer;
    bool classified;
    Status failure;
};

enum class State {
    busy,     // with the GPU or UCX, so it must be polled
    waiting,  // for a message from the peer
    finished  // and its operation completed
};

// One side of one message.
class Transfer : Immovable, public Backlog::Link {
  public:
    virtual ~Transfer() = default;

    // Does what can be done without waiting.
    virtual State advance() = 0;

    bool polled = false;  // whether it is on its lane's list of busy transfers, or in a backlog
};

inline Status truncation(std::int64_t capacity) {
    return {Code::truncated,
            text("the message is longer than the ", capacity, " bytes of the receive buffer")};
}

}  // namespace ucxvmm::transport
