#pragma once

#include <atomic>
#include <bitset>
#include <memory>

#include "base/error.hpp"
#include "base/stats.hpp"

namespace ucxvmm::exec {

using Routes = std::bitset<kRouteNames.size()>;

// Follows the GPU work of one step of a transfer. Any thread may ask whether it is done.
class Ticket {
  public:
    // Even after a failure, the memory involved is in use until this is true.
    [[nodiscard]] bool done() const { return pending_.load(std::memory_order_acquire) == 0; }
    // Valid once done.
    [[nodiscard]] const Status& status() const { return status_; }
    // Whose launches it counts as.
    [[nodiscard]] Routes routes() const { return routes_; }

    // The rest is the copier's, under its lock.
    void add_job() { pending_.fetch_add(1, std::memory_order_relaxed); }
    void record(const Status& status) { status_.keep_first(status); }
    void finish_job() { pending_.fetch_sub(1, std::memory_order_release); }

  private:
    friend void renew(std::shared_ptr<Ticket>& ticket, Routes routes);

    Routes routes_;
    std::atomic<int> pending_;
    Status status_;
};

using TicketPtr = std::shared_ptr<Ticket>;

// Makes a ticket, or uses one again that is done and that nobody else holds.
inline void renew(TicketPtr& ticket, Routes routes) {
    if (ticket.use_count() != 1) {
        ticket = std::make_shared<Ticket>();
    }
    ticket->routes_ = routes;
    ticket->status_ = {};
}

inline void renew(TicketPtr& ticket, Route route) {
    renew(ticket, Routes().set(static_cast<std::size_t>(route)));
}

// Keeps alive something that GPU work reads or writes.
using Hold = std::shared_ptr<const void>;

}  // namespace ucxvmm::exec
