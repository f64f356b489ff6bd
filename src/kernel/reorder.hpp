#pragma once

#include <vector>

#include "kernel/jobs.hpp"

namespace ucxvmm::kernel {

// Copies that together move the same bytes to the same places, in an order that suits a GPU's
// memory. Stream order is poor where small blocks are transposed. If both ends are transposed
// alike the copy becomes a plain one; if they differ it is cut into tiles. Long blocks at a
// misaligned target lose their ends to copies of their own. None if the copy is best as it is.
std::vector<Copy> reorder(const Copy& copy);

}  // namespace ucxvmm::kernel
