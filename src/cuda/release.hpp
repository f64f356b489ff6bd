// Freeing device memory and closing a peer's mapping wait for every running kernel, and one of
// the program's kernels may itself be waiting for a message. So a thread of their own does them.
#pragma once

#include <cuda.h>

#include <functional>

#include "base/immovable.hpp"
#include "cuda/context.hpp"

namespace ucxvmm::cuda {

// Runs `release` with the context current, unless the context has ended by then.
void release_later(ContextPtr context, std::function<void()> release) noexcept;

// Waits for all releases so far, and ends the thread.
void finish_releases();

// Owns an address in a context: an allocation or a mapping.
class OwnedAddress : Immovable {
  public:
    using Release = CUresult (*)(CUdeviceptr);

    OwnedAddress(ContextPtr context, CUdeviceptr address, Release release);
    ~OwnedAddress();

    [[nodiscard]] CUdeviceptr get() const { return address_; }
    [[nodiscard]] const ContextPtr& context() const { return context_; }

  private:
    ContextPtr context_;
    CUdeviceptr address_;
    Release release_;
};

}  // namespace ucxvmm::cuda
