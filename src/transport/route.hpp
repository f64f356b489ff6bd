#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/stats.hpp"
#include "memory/classify.hpp"
#include "registration/plan.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::transport {

inline constexpr std::int64_t kEagerBytes = UCXVMM_EAGER_BYTES;

// Each allocation costs the receiver a mapping and a job. Beyond this, packing is cheaper.
inline constexpr std::size_t kMostSharedAllocations = 64;

enum class Distance { same_process, maybe_same_node, remote };

inline constexpr const char* kRemoteReason =
    "the peer is on another node, or UCXVMM_SAME_NODE is off";

struct RouteChoice {
    Route route;
    std::string reason;  // why a large message does not go direct
};

// What a sender offers for a buffer that touches a GPU. The pipeline stands for every route that
// the receiver must ask for, which it may also do in place of the direct one.
RouteChoice choose_route(const memory::Buffer& buffer, Distance distance);

// Whether the receiver of an eager message might read the buffer itself.
bool can_lend(const memory::Buffer& buffer, Distance distance);

// Shorter blocks cost more as transfers of their own than they do to pack.
inline constexpr std::int64_t kInPlaceBytes = 65536;

// Where a NIC reads or writes the bytes of a buffer that is all on one GPU. Each end of a message
// chooses for itself.
enum class NicPath { in_place, device, pinned };

struct NicChoice {
    NicPath path;
    std::string reason;  // why not in place
};

NicChoice choose_nic_path(const memory::Buffer& buffer, const registration::Abilities& abilities);

bool reaches_staging(const registration::Abilities& abilities);

// The addresses of the longest start of a range that has no gap and stays in one mapping. UCX
// may move a transfer through a mapping of the first VMM handle alone, and overrun it.
layout::Range run_in_one_mapping(const memory::Buffer& buffer, layout::Range range);

}  // namespace ucxvmm::transport
