#pragma once

#include <cstdint>
#include <vector>

#include "copy/job.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::copy {

Divisor divisor_for(std::int64_t value);

// The program by which a kernel finds the bytes of a node that is not a block.
std::vector<std::uint64_t> compile_program(const layout::Node& root);

}  // namespace ucxvmm::copy
