#include "exchange/exchange.hpp"

namespace ucxvmm::exchange {

// The VCI's lock keeps these calls apart.
void Exchange::complete(ucxvmm_operation* operation, const ucxvmm_result* result) {
    const Message& message = *reinterpret_cast<Message*>(operation);
    Exchange& exchange = *message.exchange;
    if (result->code != UCXVMM_OK) {
        exchange.status.keep_first({static_cast<Code>(result->code), result->error});
    } else if (!message.sending && result->bytes == 0 && message.place.size() > 0) {
        exchange.status.keep_first({Code::transport, "the collective failed on another rank"});
    }
    exchange.pending_.store(exchange.pending_.load(std::memory_order_relaxed) - 1,
                            std::memory_order_release);
}

void Exchange::start(Message& message) {
    message.operation.complete = complete;
    message.exchange = this;
    // A receive buffer that is shorter than its type may yet hold the message.
    if (const Ref<Buffer>& buffer = message.place.buffer;
        buffer && (message.sending || buffer->classified)) {
        status.keep_first(buffer->failure);
    }
    Place place = status.ok() ? message.place : Place{};
    if (message.sending) {
        vci_.send(message.to, std::move(place), UCXVMM_MORE | UCXVMM_MAY_WAIT, &message.operation);
    } else {
        vci_.receive(&message.from, std::move(place), &message.operation);
    }
}

// The sends go first, so that they travel while the receives are posted.
void Exchange::start(std::span<Message> messages) {
    pending_.store(messages.size(), std::memory_order_relaxed);
    for (const bool sending : {true, false}) {
        for (Message& message : messages) {
            if (message.sending == sending) {
                start(message);
            }
        }
        vci_.flush();
    }
}

void Exchange::wait() const {
    while (!done()) {
        vci_.worker().job.poll(vci_.index());
    }
}

}  // namespace ucxvmm::exchange
