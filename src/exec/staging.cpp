#include "exec/staging.hpp"

#include <algorithm>
#include <utility>

namespace ucxvmm::exec {
namespace {

// No two leases share a cache line of the GPU's.
constexpr std::int64_t kAlignment = 128;
constexpr std::int64_t kMiB = std::int64_t{1} << 20;
// Short leases are cut from a run of this size, so that each costs no search and no allocation.
constexpr std::int64_t kSharedRunBytes = std::int64_t{64} << 10;

std::int64_t aligned(std::int64_t size) {
    return (size + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

Lease heap_lease(std::int64_t size) {
    const auto memory = if_memory_allows("a temporary", [&] {
        // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would fill it first
        return std::make_shared_for_overwrite<std::max_align_t[]>(
            static_cast<std::size_t>(size) / sizeof(std::max_align_t) + 1);
    });
    return {reinterpret_cast<std::byte*>(memory.get()), size, false, {memory, memory.get()}};
}

// A local copy packs into one slab while it unpacks another. One slab's worth is left over for
// the contexts' flags.
PoolSize pinned_share(std::int64_t budget, Use use) {
    const std::int64_t slabs = budget / kChunkBytes - 1;
    const std::int64_t small = std::max<std::int64_t>(2, slabs / 16);
    return {kChunkBytes, use == Use::eager || use == Use::local ? small : slabs / 2 - small};
}

// Slabs are large so that the relay needs few launches. Only a NIC uses the receiving pool.
PoolSize device_share(std::int64_t budget, Use use) {
    const std::int64_t slab = std::clamp(budget / (8 * kMiB) * 2 * kMiB, 2 * kMiB, 16 * kMiB);
    const std::int64_t slabs = budget / slab;
    return {slab, use == Use::receiving ? slabs / 4 : slabs - slabs / 4};
}

StagingPool::StagingPool(PoolSize size, cuda::ContextPtr context)
    : size_(size), context_(std::move(context)) {}

StagingPool::Run::~Run() {
    if (shelf) {
        const std::lock_guard lock(shelf->mutex);
        place.slab->taken.erase(place.offset);
        shelf->taken_bytes -= place.size;
    }
}

// The first gap of this size, or else the largest.
StagingPool::Place StagingPool::find_place(std::int64_t size) {
    Place largest;
    for (Slab& slab : shelf_->slabs) {
        std::int64_t begin = 0;
        for (auto next = slab.taken.begin();; ++next) {
            const bool last = next == slab.taken.end();
            const std::int64_t gap = (last ? size_.slab_bytes : next->first) - begin;
            if (gap >= size) {
                return {&slab, begin, size};
            }
            largest = gap > largest.size ? Place{&slab, begin, gap} : largest;
            if (last) {
                break;
            }
            begin = next->first + next->second;
        }
    }
    if (std::ssize(shelf_->slabs) == size_.slabs) {
        return largest;
    }
    std::list<Slab> added(1);
    if (const auto bytes = static_cast<std::size_t>(size_.slab_bytes); context_) {
        added.front().memory = cuda::allocate(context_, bytes);
    } else {
        added.front().pages.emplace(bytes);
    }
    shelf_->slabs.splice(shelf_->slabs.end(), added);
    return {&shelf_->slabs.back(), 0, size};
}

// Less than `most` is a multiple of `least`, so that a long message is cut at aligned places.
std::shared_ptr<StagingPool::Run> StagingPool::take(std::int64_t least, std::int64_t most) {
    if (most > size_.slab_bytes || size_.slabs == 0) {
        throw Error(Code::unsupported,
                    "UCXVMM_DEVICE_STAGING leaves no room for staging on the GPU");
    }
    const std::lock_guard lock(shelf_->mutex);
    Place place = find_place(aligned(most));
    if (place.size < most) {
        place.size -= place.size % aligned(least);
    }
    if (place.size == 0) {
        return nullptr;
    }
    auto run = std::make_shared<Run>();
    place.slab->taken.emplace(place.offset, place.size);
    shelf_->taken_bytes += place.size;
    run->shelf = shelf_;
    run->place = place;
    return run;
}

Lease StagingPool::lease_in(const std::shared_ptr<Run>& run, std::int64_t offset,
                            std::int64_t size) {
    Slab& slab = *run->place.slab;
    // Asked each time, because the context that pinned the slab may have been reset.
    if (slab.pages && slab.pages->pinned_by() == nullptr) {
        slab.pages->pin();
    }
    std::byte* first =
        slab.pages ? slab.pages->data() : reinterpret_cast<std::byte*>(slab.memory->get());
    return {first + run->place.offset + offset, size, !slab.pages, run};
}

std::optional<Lease> StagingPool::try_lease(std::int64_t size) {
    std::shared_ptr<Run> run = open_.lock();
    if (!run || used_ + size > run->place.size) {
        run.reset();
        run = take(size, std::max(size, kSharedRunBytes));
        if (!run) {
            return std::nullopt;
        }
        open_ = run;
        used_ = 0;
    }
    return lease_in(run, std::exchange(used_, used_ + aligned(size)), size);
}

std::optional<Lease> StagingPool::try_claim(const Claim& claim) {
    std::unique_lock lock(shelf_->mutex);
    const std::int64_t free = size_.slabs * size_.slab_bytes - shelf_->taken_bytes;
    lock.unlock();
    if (claim.held > 0 && claim.held >= free) {
        return std::nullopt;
    }
    const std::int64_t half = std::max(free / 2 / claim.least, std::int64_t{1}) * claim.least;
    const auto run = take(claim.least, std::min(claim.most, half));
    return run ? std::optional(lease_in(run, 0, std::min(run->place.size, claim.most)))
               : std::nullopt;
}

}  // namespace ucxvmm::exec
