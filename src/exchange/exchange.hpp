// Messages that start together and complete together. They cost no MPI request, and share one
// control message for each peer and one launch.
#pragma once

#include <atomic>
#include <span>

#include "exchange/vci.hpp"

namespace ucxvmm::exchange {

class Exchange;

// Of the library's own data, which is in host memory.
inline Place place_of(const void* data, std::size_t bytes) {
    const std::int64_t first = layout::address_of(data);
    return {{first, first + static_cast<std::int64_t>(bytes)}, {}};
}

struct Message {
    Message() : to() {}
    Message(const ucxvmm_destination& destination, Place bytes)
        : to(destination), place(std::move(bytes)), sending(true) {}
    Message(const ucxvmm_source& source, Place bytes) : from(source), place(std::move(bytes)) {}

    ucxvmm_operation operation{};
    Exchange* exchange = nullptr;
    union {
        ucxvmm_destination to;
        ucxvmm_source from;
    };
    Place place;
    bool sending = false;
};

// After a failure the messages still go, but empty, so that no rank waits for ever. An empty
// message in place of bytes is a failure in turn.
class Exchange : Immovable {
  public:
    explicit Exchange(Vci& vci) : vci_(vci) {}

    // Under the VCI's lock. The messages stay in place until it is done.
    void start(std::span<Message> messages);

    // These need no lock.
    [[nodiscard]] bool done() const { return pending_.load(std::memory_order_acquire) == 0; }
    void wait() const;

    // The first failure. It lasts from one start to the next, and is the caller's while done.
    Status status;

  private:
    void start(Message& message);
    static void complete(ucxvmm_operation* operation, const ucxvmm_result* result);

    Vci& vci_;
    std::atomic<std::size_t> pending_ = 0;
};

}  // namespace ucxvmm::exchange
