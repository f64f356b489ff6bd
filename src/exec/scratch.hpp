#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/context.hpp"
#include "exec/staging.hpp"

namespace ucxvmm::exec {

// Device memory for the temporaries of collectives. Unlike staging it comes in any size and is
// never waited for. Up to a bound it is kept for the next call, so peers keep it mapped too.
class ScratchPool {
  public:
    ScratchPool(std::int64_t kept_bytes, cuda::ContextPtr context)
        : kept_bytes_(kept_bytes), context_(std::move(context)) {}

    // Throws if there is none to be had.
    Lease lease(std::int64_t size);

  private:
    struct Entry {
        std::int64_t capacity;
        cuda::DeviceMemory memory;

        [[nodiscard]] bool idle() const { return memory.use_count() == 1; }
    };

    Entry allocate(std::int64_t size);

    std::int64_t kept_bytes_;
    cuda::ContextPtr context_;
    std::vector<Entry> kept_;
};

}  // namespace ucxvmm::exec
