// Small blocks that this thread has freed, for its next allocations of the same size. A halo
// exchange has hundreds of each size in flight, where malloc's own cache holds seven.
#pragma once

#include <cstddef>

namespace ucxvmm {

// Null if there is none.
void* take_spare_block(std::size_t bytes) noexcept;

// For a block from operator new. False if it is not wanted. They are deleted when the thread ends.
bool keep_spare_block(void* block, std::size_t bytes) noexcept;

}  // namespace ucxvmm
