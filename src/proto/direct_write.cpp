// The direct route between two GPUs on PCIe, where each read waits for its answer and a write does
// not. The sender maps the receive buffer and runs the kernel. If it cannot, the receiver reads.
#include "base/log.hpp"
#include "proto/choice.hpp"
#include "proto/direct.hpp"
#include "proto/protocol.hpp"
#include "proto/sharing.hpp"

namespace ucxvmm::proto {
namespace {

class DirectWrite final : public Protocol {
    // Only a receiver chooses it.
    bool start(Send& /*send*/) const override { return false; }

    void handle(Send& send, const link::Message& message) const override {
        Reader::require(message.verb == Verb::write && !send.source);
        send.source = source_of(*send.peer, Reader(message.body).get<std::uint32_t>());
        send.protocol = this;
    }

    State progress(Send& send) const override {
        const bool has_written = send.step == Step::copied;
        const Status status = has_written ? outcome_of_copying(send) : start_copying(send);
        if (has_written || !status.ok()) {
            send.tell_status(Verb::written, status);
            send.protocol = &direct();
        }
        return State::waiting;
    }

    void handle(Receive& receive, const link::Message& message) const override {
        Reader::require(message.verb == Verb::written);
        const Status status = Reader(message.body).get_status();
        if (!status.ok()) {
            explain_once("reading over PCIe, since the sender cannot write: " + status.cause);
            receive.source->over_pcie = false;
            receive.step = Step::awaiting;
        } else {
            receive.step = Step::copied;
        }
        receive.protocol = &direct();
    }

    State progress(Receive& /*receive*/) const override { return State::waiting; }
};

}  // namespace

bool ask_to_write(Receive& receive) {
    Source& source = *receive.source;
    Buffer* buffer = receive.place.buffer ? &*receive.place.buffer : nullptr;
    // A longer buffer may have been classified only as far as the message goes.
    if (receive.step != Step::starting || receive.peer->remote || source.segments.empty() ||
        buffer == nullptr || buffer->layout.size() != receive.bytes || !can_export(*buffer)) {
        return false;
    }
    attempt([&] {
        const int device = buffer->segments.front().mapping.home;
        if (source.linked_to != device) {
            source.over_pcie = peer::over_pcie(device, source.segments.front().shared.gpu);
            source.linked_to = device;
        }
        if (source.over_pcie) {
            receive.tell_value(Verb::write, share(*buffer, *receive.peer));
            receive.protocol = &direct_write();
        }
    });
    return receive.protocol == &direct_write();
}

const Protocol& direct_write() {
    static constexpr DirectWrite protocol;
    return protocol;
}

}  // namespace ucxvmm::proto
