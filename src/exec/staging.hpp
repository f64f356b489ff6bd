#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/immovable.hpp"
#include "cuda/context.hpp"
#include "exec/ticket.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::exec {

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

// What a peer's transfer asks of a pool.
struct Claim {
    std::int64_t least = 0;
    std::int64_t most = 0;
    std::int64_t held = 0;  // for that peer already
};

// Allocates slabs on first need, up to a bound. Every call needs a current context.
class StagingPool : Immovable {
  public:
    // In the context's device memory or, without one, in pinned host memory.
    explicit StagingPool(PoolSize size, cuda::ContextPtr context = nullptr);

    // For staging that is given back without any peer's help. Nothing if there is no room.
    std::optional<Lease> try_lease(std::int64_t size);

    // For staging that stays in use while its peer is out of MPI. A lease takes at most half of
    // what is free, and a peer gets none while it holds as much as is free. So there is some left
    // for others.
    std::optional<Lease> try_claim(const Claim& claim);

  private:
    struct Slab {
        std::optional<cuda::HostPages> pages;
        cuda::DeviceMemory memory;
        std::map<std::int64_t, std::int64_t> taken;  // the size at each offset
    };

    // Leases may outlive the pool, and end on any thread.
    struct Shelf {
        std::mutex mutex;
        std::list<Slab> slabs;
        std::int64_t taken_bytes = 0;
    };

    struct Place {
        Slab* slab = nullptr;
        std::int64_t offset = 0;
        std::int64_t size = 0;
    };

    // Holds a place for the leases that lie in it.
    struct Run : Immovable {
        ~Run();

        std::shared_ptr<Shelf> shelf;
        Place place;
    };

    Place find_place(std::int64_t size);
    std::shared_ptr<Run> take(std::int64_t least, std::int64_t most);
    static Lease lease_in(const std::shared_ptr<Run>& run, std::int64_t offset, std::int64_t size);

    PoolSize size_;
    cuda::ContextPtr context_;
    std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
    std::weak_ptr<Run> open_;
    std::int64_t used_ = 0;
};

}  // namespace ucxvmm::exec
