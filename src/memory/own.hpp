// Memory that is known to be the host's without asking the driver, which takes half as long as a
// short message: the heap that brk grows, and the first thread's stack.
#pragma once

#include <unistd.h>

#include "layout/host_copy.hpp"

namespace ucxvmm::memory {

class OwnMemory {
  public:
    // Reads the process's map.
    OwnMemory();

    [[nodiscard]] bool covers(layout::Range addresses) const {
        return stack_.covers(addresses) ||
               (addresses.begin >= heap_begin_ && addresses.end <= layout::address_of(sbrk(0)));
    }

  private:
    layout::Range stack_;  // which never shrinks
    std::int64_t heap_begin_ = layout::kLimit;
};

}  // namespace ucxvmm::memory
