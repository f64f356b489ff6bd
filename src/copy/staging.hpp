#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/immovable.hpp"
#include "copy/ticket.hpp"
#include "cuda/context.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::copy {

// The size of a pinned slab, and so the most that UCX carries at once.
inline constexpr std::int64_t kChunkBytes = std::int64_t{512} << 10;

// Staging memory, which returns to its pool when the last copy of the lease is gone.
struct Lease {
    std::byte* data = nullptr;
    std::int64_t size = 0;
    bool on_device = false;
    Hold hold;

    [[nodiscard]] layout::Range addresses() const {
        return {layout::address_of(data), layout::address_of(data) + size};
    }
};

// Ordinary host memory, which no kernel can reach.
Lease heap_lease(std::int64_t size);

// Each use has a pool to itself, so that none can starve another that it depends on. On a device
// there are only the first two.
enum class Use { sending, receiving, eager, local };

struct PoolSize {
    std::int64_t slab_bytes = 0;
    std::int64_t slabs = 0;
};

// A use's share of the budget that the user has set.
PoolSize pinned_share(std::int64_t budget, Use use);
PoolSize device_share(std::int64_t budget, Use use);

// Allocates slabs on first need, up to a bound. Small leases share a slab.
class StagingPool : Immovable {
  public:
    // In the context's device memory or, without one, in pinned host memory.
    explicit StagingPool(PoolSize size, cuda::ContextPtr context = nullptr);

    // Nothing if all slabs are in use. Needs a current context.
    std::optional<Lease> try_lease(std::int64_t size);

  private:
    struct Slab {
        std::optional<cuda::HostPages> pages;
        cuda::DeviceMemory memory;
    };

    // Leases may outlive the pool, and end on any thread.
    struct Shelf {
        std::mutex mutex;
        std::vector<std::unique_ptr<Slab>> slabs;
    };

    [[nodiscard]] std::unique_ptr<Slab> make_slab() const;
    std::shared_ptr<Slab> take_slab();

    PoolSize size_;
    cuda::ContextPtr context_;
    std::int64_t made_ = 0;
    std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
    std::weak_ptr<Slab> open_;
    std::int64_t used_ = 0;
};

}  // namespace ucxvmm::copy
