#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "kernel/job.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::kernel {

Divisor divisor_for(std::int64_t value);

// The program by which a kernel finds the bytes of a node that is not a block. Kernels index it
// with 32 bits. One that might be longer is refused before any of it is made.
std::vector<std::uint64_t> compile_program(
    const layout::Node& root, std::size_t most_words = std::numeric_limits<std::uint32_t>::max());

}  // namespace ucxvmm::kernel
