#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/stats.hpp"
#include "memory/survey.hpp"

namespace ucxvmm::transport {

// Programs count on sends this short to complete without a matching receive.
inline constexpr std::int64_t kEagerBytes = 8192;

// Each allocation costs the receiver a mapping and a job. Beyond this, packing is cheaper.
inline constexpr std::size_t kMostSharedAllocations = 64;

enum class Distance { same_process, maybe_same_node, remote };

struct Choice {
    Route route;
    std::string reason;  // why a large message does not go direct
};

// The route that a sender offers for a buffer that touches a GPU. The receiver may still turn
// direct into pipeline.
Choice choose_route(const memory::Buffer& buffer, Distance distance);

}  // namespace ucxvmm::transport
