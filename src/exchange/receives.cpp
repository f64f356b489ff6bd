// Receives and probes, and the messages that they match.
#include <new>

#include "exchange/vci.hpp"
#include "proto/protocol.hpp"
#include "proto/sharing.hpp"
#include "proto/tagged.hpp"

namespace ucxvmm::exchange {

using proto::Receive;

// Lies in the operation of a receive or a matched probe.
struct Vci::Posting : link::Posted {
    layout::Range host;
    Buffer* buffer = nullptr;    // a reference, while it is posted
    Receive* receive = nullptr;  // that it has claimed, or that UCX is to match

    static Posting& create(ucxvmm_operation* operation) {
        static_assert(sizeof(Posting) <= sizeof(operation->room));
        return *new (operation->room) Posting;
    }

    static Posting& of(ucxvmm_operation* operation) {
        return *std::launder(reinterpret_cast<Posting*>(operation->room));
    }

    ucxvmm_operation* operation() {
        return reinterpret_cast<ucxvmm_operation*>(reinterpret_cast<std::byte*>(this) -
                                                   offsetof(ucxvmm_operation, room));
    }

    Place take_place() { return {host, Ref<Buffer>::adopt(std::exchange(buffer, nullptr))}; }
};

void Vci::receive(const ucxvmm_source* from, Place to, ucxvmm_operation* operation) {
    if (from == nullptr) {
        return worker_.match(*Posting::of(operation).receive, std::move(to), operation);
    }
    Posting& posting = Posting::create(operation);
    if (from->matched_by_ucx) {
        posting.receive = &worker_.make_receive(nullptr);
        proto::expect_tagged(*posting.receive, from->tag, from->mask);
        worker_.match(*posting.receive, std::move(to), operation);
    } else if (link::Unexpected* message = matcher_.find_message(from->tag, from->mask)) {
        matcher_.remove(*message);
        worker_.match(static_cast<Receive&>(*message), std::move(to), operation);
        if (worker_.channel.has_work()) {  // the sender need not wait for our next call
            flush();
        }
    } else {
        posting.tag = from->tag;
        posting.mask = from->mask;
        posting.host = to.host;
        posting.buffer = to.buffer.release();
        matcher_.post(posting);
    }
}

bool Vci::probe(const ucxvmm_source& from, ucxvmm_operation* claim, ucxvmm_result& found) {
    Receive* message = nullptr;
    if (from.matched_by_ucx) {
        ucp_tag_recv_info_t info{};
        ucp_tag_message_h handle =
            ucp_tag_probe_nb(worker_.handle, from.tag, from.mask, claim != nullptr ? 1 : 0, &info);
        if (handle == nullptr) {
            return false;
        }
        found = {UCXVMM_OK, "", false, info.sender_tag, static_cast<std::int64_t>(info.length)};
        if (claim != nullptr) {
            message = &worker_.make_receive(nullptr);
            message->handle = handle;
            proto::expect_tagged(*message, from.tag, from.mask);
        }
    } else {
        message = static_cast<Receive*>(matcher_.find_message(from.tag, from.mask));
        if (message == nullptr) {
            return false;
        }
        found = {UCXVMM_OK, "", false, message->tag, message->announced};
        if (claim != nullptr) {
            matcher_.remove(*message);
        }
    }
    if (claim != nullptr) {
        Posting::create(claim).receive = message;
    }
    return true;
}

void Vci::cancel(ucxvmm_operation* operation) {
    Posting& posting = Posting::of(operation);
    if (posting.linked()) {
        matcher_.remove(posting);
        posting.take_place();
        worker_.complete(operation, {UCXVMM_OK, "", true, 0, 0});
    } else if (const Receive* receive = posting.receive;
               receive != nullptr && receive->peer == nullptr && receive->matched &&
               receive->handle != nullptr) {
        ucp_request_cancel(worker_.handle, receive->handle);
    }
}

void Vci::match(Receive& message, link::Posted* posted) {
    if (posted == nullptr) {
        return matcher_.keep(message);
    }
    auto& posting = static_cast<Posting&>(*posted);
    worker_.match(message, posting.take_place(), posting.operation());
}

void Vci::on_host_data(proto::Peer& peer, std::uint64_t tag, std::span<const std::byte> data) {
    auto* posting = static_cast<Posting*>(matcher_.take_receive(tag));
    const std::int64_t bytes = std::ssize(data);
    if (posting != nullptr && posting->buffer == nullptr && bytes <= posting->host.size()) {
        std::ranges::copy(data, layout::pointer_to(posting->host.begin));
        if (worker_.counting) {
            count_received(Route::stock, bytes);
        }
        return worker_.complete(posting->operation(), {UCXVMM_OK, "", false, tag, bytes});
    }
    Receive& message = worker_.make_receive(&peer);
    message.protocol = &proto::eager();
    message.tag = tag;
    message.announced = bytes;
    worker_.keep_data(message, data);
    match(message, posting);
}

Receive& Vci::admit(proto::Peer& peer, std::uint64_t id, Reader& in) {
    using link::Offer;
    const link::Rts rts = link::read_rts(in);
    Receive& receive = worker_.make_receive(&peer);
    receive.protocol = &proto::protocol_for(rts.offer);
    receive.id = id;
    receive.tag = rts.tag;
    receive.announced = rts.bytes;
    if (rts.offer == Offer::tagged) {
        return receive;
    }
    receive.synchronous = rts.synchronous != 0;
    receive.route = rts.offer == Offer::pieces   ? Route::pipeline
                    : rts.offer == Offer::direct ? Route::direct
                                                 : Route::eager;
    peer.receives.follow(receive);
    if (rts.offer == Offer::direct || rts.offer == Offer::speculative) {
        receive.source = proto::source_of(peer, rts.buffer);
        Reader::require(receive.source->layout.size() == rts.bytes);
    }
    return receive;
}

}  // namespace ucxvmm::exchange
