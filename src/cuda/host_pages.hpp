#pragma once

#include <cuda.h>

#include <cstddef>

#include "base/immovable.hpp"

namespace ucxvmm::cuda {

// Host memory that kernels of every context can reach once it is pinned. The pages are ours and
// not the driver's, so they stay valid for the CPU and for UCX when the pinning context ends.
class HostPages : Immovable {
  public:
    explicit HostPages(std::size_t size);
    ~HostPages();

    // Needs a current context, and lasts as long as that context.
    void pin();

    // Null if the pages are not pinned. Throws if the driver will not say.
    [[nodiscard]] CUcontext pinned_by() const;

    [[nodiscard]] std::byte* data() const { return data_; }

  private:
    std::byte* data_;
    std::size_t size_;
};

}  // namespace ucxvmm::cuda
