// The steps of one rank in a collective whose pieces are too long to go eagerly. Each piece goes
// straight to the rank that needs it, so it takes the same route as any message.
//
// Ranks may differ in their kinds of memory. So whether a plan is used, and what it sends to whom,
// depends only on what MPI requires to be the same on all of them.
#pragma once

#include <cstdint>
#include <vector>

#include "ucxvmm/netmod.h"

namespace ucxvmm::coll {

// The most peers that a rank deals with at a time.
inline constexpr int kPeersAtOnce = 16;
// A reduction goes in passes that need no more scratch than this. So does an exchange in place,
// unless one block is longer.
inline constexpr std::int64_t kScratchBytes = std::int64_t{32} << 20;

struct Plan {
    std::vector<ucxvmm_step> steps;
    std::int64_t scratch_bytes = 0;
};

// `bytes` is the length of the broadcast or reduced data, or of all the blocks that a rank gets.
bool pays(ucxvmm_pattern pattern, int ranks, std::int64_t bytes);

Plan plan(const ucxvmm_collective& collective);

}  // namespace ucxvmm::coll
