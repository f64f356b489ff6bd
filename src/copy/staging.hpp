#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/immovable.hpp"
#include "copy/ticket.hpp"
#include "cuda/host_pages.hpp"

namespace ucxvmm::copy {

// The most that one lease holds, and so the pipeline's chunk.
inline constexpr std::int64_t kSlabBytes = std::int64_t{512} << 10;

// Pinned host memory, which returns to its pool when the last copy of the lease is gone.
struct Lease {
    std::byte* data = nullptr;
    std::int64_t size = 0;
    Hold hold;
};

// Allocates slabs on first need, up to a bound. Small leases share a slab.
class StagingPool : Immovable {
  public:
    explicit StagingPool(std::size_t max_slabs) : max_slabs_(max_slabs) {}

    // Nothing if all slabs are in use. Pins through the current context.
    std::optional<Lease> try_lease(std::int64_t size);

  private:
    using Slab = cuda::HostPages;

    // Leases may outlive the pool, and end on any thread.
    struct Shelf {
        std::mutex mutex;
        std::vector<std::unique_ptr<Slab>> slabs;
    };

    std::shared_ptr<Slab> take_slab();

    std::size_t max_slabs_;
    std::size_t made_ = 0;
    std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
    std::shared_ptr<Slab> open_;
    std::int64_t used_ = 0;
};

}  // namespace ucxvmm::copy
