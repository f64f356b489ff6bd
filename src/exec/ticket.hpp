#pragma once

#include <atomic>
#include <memory>

#include "base/error.hpp"
#include "base/stats.hpp"

namespace ucxvmm::exec {

// Follows the GPU work of one step of a transfer. Any thread may ask whether it is done.
class Ticket {
  public:
    explicit Ticket(Route route) : route_(route) {}

    // Even after a failure, the memory involved is in use until this is true.
    [[nodiscard]] bool done() const { return pending_.load(std::memory_order_acquire) == 0; }
    // Valid once done.
    [[nodiscard]] const Status& status() const { return status_; }
    [[nodiscard]] Route route() const { return route_; }

    // The rest is the copier's, under its lock.
    void add_job() { pending_.fetch_add(1, std::memory_order_relaxed); }
    void record(const Status& status) { status_.keep_first(status); }
    void finish_job() { pending_.fetch_sub(1, std::memory_order_release); }

  private:
    Route route_;
    std::atomic<int> pending_;
    Status status_;
};

using TicketPtr = std::shared_ptr<Ticket>;

// Keeps alive something that GPU work reads or writes.
using Hold = std::shared_ptr<const void>;

}  // namespace ucxvmm::exec
