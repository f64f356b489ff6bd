// Turns a copy between two layouts into jobs for the kernels.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "kernel/job.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::kernel {

using layout::Range;

inline constexpr Range kAnywhere{1, std::numeric_limits<std::int64_t>::max()};

// Below this a copy is over too soon to repay the cost of more jobs.
inline constexpr std::int64_t kWorthSplitting = std::int64_t{1} << 20;

struct End {
    layout::Layout layout;  // its origin is an address
    std::int64_t position = 0;
    Range window = kAnywhere;  // the copy concerns only the bytes at these addresses
};

struct Copy {
    End from;
    End to;
    std::int64_t bytes = 0;

    // `size` bytes of this copy, `skip` bytes in.
    [[nodiscard]] Copy part(std::int64_t skip, std::int64_t size) const;
};

// A job that still lacks the programs for the nodes named here.
struct PlannedJob {
    Job job;
    layout::NodePtr from_program;
    layout::NodePtr to_program;
};

// One job in the widest word that both ends allow, and one for each end that is short of a word. A
// long copy of a struct has those for each member.
void plan(const Copy& whole, std::vector<PlannedJob>& jobs);

// Whether every word of one side lies at the same distance from its place in the other.
bool parallel(const Side& a, const Side& b);

// Addresses of adjacent bytes: the first operand, or 0, and `parts` more, `spacing` apart.
struct Operands {
    std::int64_t first = 0;
    std::int64_t others = 0;
    std::int64_t spacing = 0;
    std::uint32_t parts = 1;
};

struct PlannedReduction {
    Reduction reduction;
    layout::NodePtr program;
};

PlannedReduction plan(Arithmetic how, const End& to, const Operands& operands, std::int64_t bytes);

}  // namespace ucxvmm::kernel
