// The steps of one rank in a collective whose pieces are too long to go eagerly. Each piece goes
// straight to the rank that needs it, so it takes the same route as any message.
//
// Ranks may differ in their kinds of memory. So whether a plan is used, and what it sends to whom,
// depends only on what MPI requires to be the same on all of them.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel/job.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::coll {

// The most peers that a rank deals with at a time.
inline constexpr int kPeersAtOnce = 16;
// A reduction goes in passes that need no more scratch than this. So does an exchange in place,
// unless one block is longer.
inline constexpr std::int64_t kScratchBytes = std::int64_t{32} << 20;

// One rank's call. Lengths are in packed bytes.
struct Call {
    ucxvmm_pattern pattern;
    int rank;
    int ranks;
    int root;
    std::int64_t bytes;            // of what is broadcast or reduced, or of each block that is sent
    const std::int64_t* received;  // from each rank; for a reduce-scatter, by each
    bool in_place;
    bool adjacent;  // whether a broadcast's buffer has no gaps
    bool on_gpu;
    bool padded;  // whether it reduces pairs with padding, which are combined packed in the scratch
};

// The first three are counted in bytes, and the others in blocks, which have the caller's types.
enum class Area { input, output, scratch, input_block, output_block };

struct Slice {
    Area area;
    std::int64_t at;
    std::int64_t bytes;
};

// A wait is for the sends and receives so far. A reduction combines `from` with the `parts` that
// lie `spacing` apart from the start of the scratch.
enum class Action { wait, send, receive, copy, reduce };

struct Step {
    Action action;
    int peer;
    Slice from;
    Slice to;
    int parts;
    std::int64_t spacing;
};

struct Plan {
    std::vector<Step> steps;
    std::int64_t scratch_bytes = 0;
};

// `bytes` is the length of the broadcast or reduced data, or of all the blocks that a rank gets.
bool pays(ucxvmm_pattern pattern, int ranks, std::int64_t bytes);

Plan plan(const Call& collective);

inline bool has_padding(ucxvmm_arithmetic how) {
    return how.size == kernel::kShortPair || how.size == kernel::kLongPair;
}

// A slice of the input or the output, given the first block of that.
ucxvmm_buffer part_of(const ucxvmm_buffer& first, Slice slice, const ucxvmm_reduction& reduction);

inline kernel::Arithmetic arithmetic_of(ucxvmm_arithmetic how) {
    static_assert(static_cast<int>(kernel::Operator::min_location) == UCXVMM_MIN_LOCATION &&
                  static_cast<int>(kernel::Number::two_reals) == UCXVMM_TWO_REALS);
    return {static_cast<kernel::Operator>(how.op), static_cast<kernel::Number>(how.number),
            static_cast<std::uint8_t>(how.size)};
}

}  // namespace ucxvmm::coll
