#pragma once

#include <cuda.h>

#include "cuda/context.hpp"

namespace ucxvmm::exec {

// Kernels in a context, and a stream of our own there. Loading waits for every running kernel.
class Module : Immovable {
  public:
    Module(cuda::ContextPtr context, const void* fat_binary);
    ~Module();

    [[nodiscard]] CUfunction function(const char* name) const;
    [[nodiscard]] CUstream stream() const { return stream_; }

  private:
    // Once it has run, the destructor will, though the other constructor fails half way.
    explicit Module(cuda::ContextPtr context) : context_(std::move(context)) {}

    cuda::ContextPtr context_;
    CUstream stream_ = nullptr;
    CUmodule module_ = nullptr;
};

}  // namespace ucxvmm::exec
