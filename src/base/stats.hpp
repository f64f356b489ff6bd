#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/settings.hpp"

namespace ucxvmm {

// How bytes travel. A local copy is no message: it is what MPICH's own packing and copying become.
enum class Route : std::uint8_t { stock, eager, direct, relay, zero_copy, pipeline, local };

inline constexpr std::array<std::string_view, 7> kRouteNames = {
    "stock", "eager", "direct", "relay", "zero-copy", "pipeline", "local"};

inline std::string_view name_of(Route route) {
    return kRouteNames.at(static_cast<std::size_t>(route));
}

struct RouteCounters {
    std::atomic<std::uint64_t> sent_messages;
    std::atomic<std::uint64_t> sent_bytes;
    std::atomic<std::uint64_t> received_messages;
    std::atomic<std::uint64_t> received_bytes;
    std::atomic<std::uint64_t> launches;
};

RouteCounters& counters(Route route);

// These count only under UCXVMM_STATS.
void count_sent(Route route, std::int64_t bytes);
void count_received(Route route, std::int64_t bytes);

void print_stats(int rank);

}  // namespace ucxvmm
