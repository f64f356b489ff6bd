#include "base/stats.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

namespace ucxvmm {

RouteCounters& counters(Route route) {
    static std::array<RouteCounters, kRouteNames.size()> all;
    return all.at(static_cast<std::size_t>(route));
}

void count_sent(Route route, std::int64_t bytes) {
    if (settings().stats) {
        ++counters(route).sent_messages;
        counters(route).sent_bytes += static_cast<std::uint64_t>(bytes);
    }
}

void count_received(Route route, std::int64_t bytes) {
    if (settings().stats) {
        ++counters(route).received_messages;
        counters(route).received_bytes += static_cast<std::uint64_t>(bytes);
    }
}

void print_stats(int rank) {
    for (std::size_t i = 0; i < kRouteNames.size(); ++i) {
        const RouteCounters& route = counters(static_cast<Route>(i));
        print_line(text("rank=", rank, " route=", kRouteNames.at(i), " sent=", route.sent_messages,
                        " sent_bytes=", route.sent_bytes, " received=", route.received_messages,
                        " received_bytes=", route.received_bytes, " launches=", route.launches));
    }
}

}  // namespace ucxvmm
