#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>

#include "base/immovable.hpp"
#include "peer/mailbox.hpp"

namespace ucxvmm::peer {

// Our counterpart of a peer's VMM reservation. Its handles are mapped at the same offsets, so they
// lie side by side here as they do there.
class ImportedReservation : Immovable {
  public:
    explicit ImportedReservation(std::int64_t size);
    ~ImportedReservation();

    [[nodiscard]] CUdeviceptr base() const { return base_; }

  private:
    CUdeviceptr base_ = 0;
    std::size_t size_;
};

// One handle in an imported reservation. Unlike the closing of an IPC handle, unmapping waits for
// no kernel.
class ImportedHandle : Immovable {
  public:
    ImportedHandle(std::shared_ptr<ImportedReservation> imported, std::int64_t offset,
                   std::int64_t size, void* exported, CUmemAllocationHandleType type,
                   CUdevice device);
    ~ImportedHandle();

    [[nodiscard]] CUdeviceptr address() const { return address_; }

  private:
    std::shared_ptr<ImportedReservation> imported_;
    CUdeviceptr address_;
    std::size_t size_;
};

// For the handle that is mapped at one of our own addresses.
void export_handle(std::int64_t address, CUmemAllocationHandleType type, void* exported);
Descriptor export_handle(std::int64_t address);

}  // namespace ucxvmm::peer
