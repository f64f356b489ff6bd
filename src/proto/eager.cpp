// A short message is packed and sent with no word from the receiver. So is a failure in place of a
// message of any length.
#include "base/trace.hpp"
#include "layout/host_copy.hpp"
#include "proto/protocol.hpp"

namespace ucxvmm::proto {
namespace {

// Does nothing if it must wait for staging. It waits only for what this VCI will give back, since
// nobody may be polling the others.
void start_packing(Send& send) {
    const Trace trace("eager", "pack");
    exec::Copier& copier = send.worker.copier;
    const Buffer& buffer = *send.place.buffer;
    auto lease = buffer.touches_gpu() ? copier.try_lease_eager(send.bytes, buffer)
                                      : exec::heap_lease(send.bytes);
    if (!lease && send.worker.eager_packs > 0) {
        return;
    }
    exec::renew(send.ticket, Route::eager);
    if (lease) {
        send.lease = *std::move(lease);
        copier.pack(buffer, 0, send.lease, send.ticket);
    } else {
        send.lease = exec::heap_lease(send.bytes);
        copier.copy(buffer, 0, *Buffer::of_host(send.lease.addresses()), 0, send.bytes);
    }
    send.step = Step::packing;
    ++send.worker.eager_packs;
}

void send_packed(Send& send) {
    if (send.status.ok()) {
        send.tell(Verb::data, {send.lease.data, static_cast<std::size_t>(send.bytes)});
    } else {
        send.tell_status(Verb::failed, send.status);
    }
    send.lease = {};  // a peer that is slow must not hold up the eager sends to others
    send.step = Step::awaiting;
}

void start_unpacking(Receive& receive) {
    const auto data = std::span(receive.data).first(static_cast<std::size_t>(receive.bytes));
    const Ref<Buffer>& buffer = receive.place.buffer;
    if (!buffer) {
        std::ranges::copy(data, layout::pointer_to(receive.place.host.begin));
    } else if (!buffer->touches_gpu()) {
        layout::unpack(data.data(), buffer->layout, {0, receive.bytes});
    } else {
        const Trace trace("eager", "unpack");
        exec::renew(receive.ticket, receive.route = Route::eager);
        receive.worker.copier.unpack(data, *buffer, 0, receive.ticket);
    }
}

class Eager final : public Protocol {
    bool start(Send& send) const override {
        if (send.bytes > link::kEagerBytes && send.status.ok()) {
            return false;
        }
        send.route = Route::eager;
        send.announce(link::Offer::eager);
        return true;
    }

    State progress(Send& send) const override {
        if (send.step == Step::starting && send.status.ok()) {
            send.status = attempt([&] { start_packing(send); });
        }
        if (send.step == Step::packing && send.ticket->done()) {
            send.status.keep_first(send.ticket->status());
            --send.worker.eager_packs;
            send_packed(send);
        } else if (send.step == Step::starting && !send.status.ok()) {
            send_packed(send);
        }
        if (send.step != Step::awaiting) {
            return State::busy;
        }
        return send.synchronous && !send.answered ? State::waiting : State::finished;
    }

    // The answer to a speculative offer has come too late.
    void handle(Send& /*send*/, const link::Message& message) const override {
        Reader::require(message.verb == Verb::read);
    }

    void handle(Receive& receive, const link::Message& message) const override {
        if (message.verb == Verb::failed) {
            return receive.on_failed(message.body);
        }
        Reader::require(message.verb == Verb::data && !receive.has_data &&
                        std::ssize(message.body.rest()) == receive.announced);
        receive.worker.keep_data(receive, message.body.rest());
    }

    State progress(Receive& receive) const override {
        if (!receive.has_data) {
            return State::waiting;
        }
        if (std::exchange(receive.step, Step::unpacking) != Step::unpacking &&
            receive.status.ok() && receive.bytes > 0) {
            start_unpacking(receive);
        }
        if (receive.ticket) {
            if (!receive.ticket->done()) {
                return State::busy;
            }
            receive.status.keep_first(receive.ticket->status());
        }
        return receive.synchronous ? receive.answer() : State::finished;
    }
};

}  // namespace

const Protocol& eager() {
    static constexpr Eager protocol;
    return protocol;
}

}  // namespace ucxvmm::proto
