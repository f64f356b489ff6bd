#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>

#include "base/immovable.hpp"
#include "peer/mailbox.hpp"

namespace ucxvmm::peer {

// Our twin of a peer's VMM reservation. Its handles are mapped at the same offsets, so they lie
// side by side here as they do there.
class Mirror : Immovable {
  public:
    explicit Mirror(std::int64_t size);
    ~Mirror();

    [[nodiscard]] CUdeviceptr base() const { return base_; }

  private:
    CUdeviceptr base_ = 0;
    std::size_t size_;
};

// One handle in a mirror. Unlike the closing of an IPC handle, unmapping waits for no kernel.
class MirroredHandle : Immovable {
  public:
    MirroredHandle(std::shared_ptr<Mirror> mirror, std::int64_t offset, std::int64_t size,
                   const Descriptor& exported, CUdevice device);
    ~MirroredHandle();

    [[nodiscard]] CUdeviceptr address() const { return address_; }

  private:
    std::shared_ptr<Mirror> mirror_;
    CUdeviceptr address_;
    std::size_t size_;
};

// For the handle that is mapped at one of our own addresses.
Descriptor export_handle(std::int64_t address);

}  // namespace ucxvmm::peer
