// The stock route: host memory travels as a tagged message, by whichever protocol UCX prefers.
#include "proto/tagged.hpp"

#include <bit>

#include "layout/host_copy.hpp"
#include "proto/generic_datatype.hpp"
#include "proto/protocol.hpp"

namespace ucxvmm::proto {
namespace {

// A tag that no message of MPI's has, nor any other on its way to this peer. The count goes below
// our own bit and above the sender's id.
std::uint64_t tag_for_data(const Send& send) {
    const ucxvmm_job& job = send.worker.job;
    const auto id_bits = std::bit_width(link::id_of({job.size, 0}));
    const std::uint64_t count = ++send.peer->tagged_sends;
    const std::uint64_t high = count / job.own_tag_bit << id_bits | send.worker.channel.self();
    return high << 32U | job.own_tag_bit | count % job.own_tag_bit;
}

ucp_request_param_t parameters_for(Transfer& transfer) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.user_data = &transfer;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    transfer.step = Step::posted;
    return parameters;
}

// What UCX is given for a buffer and a count.
std::pair<void*, std::size_t> describe(Transfer& transfer, ucp_request_param_t& parameters) {
    if (!transfer.place.buffer) {
        return {layout::pointer_to(transfer.place.host.begin), transfer.place.host.size()};
    }
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    parameters.datatype = generic_datatype();
    return {&transfer, 1};
}

void arrive(Transfer& transfer, ucs_status_t status) {
    transfer.step = Step::arrived;
    const Status outcome = link::status_of(status, "a tagged message");
    transfer.status.keep_first(outcome);
    // The two ends have matched, and the other would wait for ever.
    if (transfer.peer != nullptr && status != UCS_ERR_MESSAGE_TRUNCATED) {
        transfer.worker.channel.fail(outcome);
    }
}

void on_sent(void* request, ucs_status_t status, void* argument) {
    auto& send = *static_cast<Transfer*>(argument);
    arrive(send, status);
    send.worker.wake(send);
    ucp_request_free(request);
}

void post(Send& send, ucp_ep_h endpoint, std::uint64_t tag) {
    ucp_request_param_t parameters = parameters_for(send);
    parameters.cb.send = on_sent;
    const auto [buffer, count] = describe(send, parameters);
    ucs_status_ptr_t request = (send.synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
        endpoint, buffer, count, tag, &parameters);
    if (!UCS_PTR_IS_PTR(request)) {
        arrive(send, UCS_PTR_STATUS(request));
    }
}

// UCX delivers no byte of a message that is too long.
void on_received(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info,
                 void* argument) {
    auto& receive = static_cast<Receive&>(*static_cast<Transfer*>(argument));
    receive.handle = nullptr;
    receive.cancelled = status == UCS_ERR_CANCELED;
    if (status == UCS_ERR_MESSAGE_TRUNCATED) {
        receive.status.keep_first(truncation(receive.place.size()));
    }
    receive.announced = receive.bytes =
        status == UCS_OK ? static_cast<std::int64_t>(info->length) : 0;
    if (receive.peer == nullptr && !receive.cancelled) {
        receive.tag = info->sender_tag;
    }
    arrive(receive, receive.cancelled ? UCS_OK : status);
    receive.worker.wake(receive);
    ucp_request_free(request);
}

// The callback may run inside the call.
void post(Receive& receive) {
    ucp_request_param_t parameters = parameters_for(receive);
    parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    parameters.cb.recv = on_received;
    const auto [buffer, count] = describe(receive, parameters);
    ucp_worker_h worker = receive.worker.handle;
    auto* probed = static_cast<ucp_tag_message_h>(std::exchange(receive.handle, nullptr));
    const std::uint64_t mask = receive.peer != nullptr ? ~std::uint64_t{0} : receive.mark;
    ucs_status_ptr_t request =
        probed != nullptr ? ucp_tag_msg_recv_nbx(worker, buffer, count, probed, &parameters)
                          : ucp_tag_recv_nbx(worker, buffer, count, receive.id, mask, &parameters);
    if (UCS_PTR_IS_ERR(request)) {
        arrive(receive, UCS_PTR_STATUS(request));
    } else if (receive.step == Step::posted) {
        receive.handle = request;
    }
}

class Tagged final : public Protocol {
    // The host's side of a put or a get goes as the GPU's does, since it must be answered.
    bool start(Send& send) const override {
        if (send.announcement != Verb::rts || !send.status.ok() ||
            (send.place.buffer && send.place.buffer->touches_gpu())) {
            return false;
        }
        send.id = tag_for_data(send);
        send.announce(link::Offer::tagged);
        send.worker.channel.flush(*send.peer);
        post(send, send.worker.channel.endpoint(*send.peer), send.id);
        return true;
    }

    State progress(Send& send) const override {
        return send.step == Step::arrived ? State::finished : State::waiting;
    }

    State progress(Receive& receive) const override {
        if (receive.step == Step::starting) {
            post(receive);
        }
        if (receive.step == Step::posted) {
            return State::waiting;
        }
        return finish_unpacking(receive) ? State::finished : State::busy;
    }
};

}  // namespace

void send_tagged(Send& send, ucp_ep_h endpoint) {
    send.protocol = &tagged();
    if (send.place.buffer && send.place.buffer->touches_gpu()) {
        send.status = attempt([&] {
            send.lease = exec::heap_lease(send.bytes);
            const Ref<Buffer> from = std::exchange(send.place, {send.lease.addresses(), {}}).buffer;
            send.worker.copier.copy(*from, 0, *send.place.as_buffer(), 0, send.bytes);
        });
    }
    send.status.ok() ? post(send, endpoint, send.tag) : arrive(send, UCS_OK);
}

void expect_tagged(Receive& receive, std::uint64_t tag, std::uint64_t mask) {
    receive.protocol = &tagged();
    receive.id = tag;
    receive.mark = mask;  // it sends no control message
}

const Protocol& tagged() {
    static constexpr Tagged protocol;
    return protocol;
}

}  // namespace ucxvmm::proto
