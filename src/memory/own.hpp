// Memory that is known to be the host's without asking the driver, which takes half as long as a
// short message: the heap that brk grows, and the first thread's stack.
#pragma once

#include <atomic>

#include "layout/host_copy.hpp"

// The end of that heap, which glibc and UCX both keep. UCX makes sbrk(0) a system call.
extern "C" void* __curbrk;  // NOLINT(*-reserved-identifier,cert-dcl*,*-identifier-naming)

namespace ucxvmm::memory {

class OwnMemory {
  public:
    // Reads the process's map.
    OwnMemory();

    [[nodiscard]] bool covers(layout::Range addresses) const {
        const void* heap_end = std::atomic_ref(__curbrk).load(std::memory_order_relaxed);
        return stack_.covers(addresses) ||
               (addresses.begin >= heap_begin_ && addresses.end <= layout::address_of(heap_end));
    }

  private:
    layout::Range stack_;  // which never shrinks
    std::int64_t heap_begin_ = layout::kLimit;
};

}  // namespace ucxvmm::memory
