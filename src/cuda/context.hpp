#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>

#include "base/immovable.hpp"
#include "cuda/host_pages.hpp"

namespace ucxvmm::cuda {

// Makes a context current for a scope, and restores the thread's own on every path.
class Current : Immovable {
  public:
    explicit Current(CUcontext context);
    ~Current();
};

// Keeps a device's primary context in being.
class PrimaryContext : Immovable {
  public:
    explicit PrimaryContext(CUdevice device);
    ~PrimaryContext();

    [[nodiscard]] CUcontext handle() const { return handle_; }

  private:
    CUdevice device_;
    CUcontext handle_ = nullptr;
};

// A context that the program may reset or destroy at any time between our calls.
class Context : Immovable {
  public:
    // Without a handle: the thread's current context if it is on that device, else the primary.
    Context(CUcontext handle, CUdevice device);

    // False for good once the context has ended, and with it everything that we made in it.
    [[nodiscard]] bool alive() const { return page_.pinned_by() != nullptr; }

    [[nodiscard]] CUcontext handle() const { return handle_; }
    [[nodiscard]] CUdevice device() const { return device_; }
    [[nodiscard]] int attribute(CUdevice_attribute which) const;

    // A word of host memory that this context's kernels can write.
    [[nodiscard]] std::uint64_t* flag() const;

  private:
    std::unique_ptr<PrimaryContext> primary_;
    CUcontext handle_;
    CUdevice device_;
    HostPages page_;
};

using ContextPtr = std::shared_ptr<const Context>;

}  // namespace ucxvmm::cuda
