#include "copy/staging.hpp"

#include <algorithm>
#include <utility>

namespace ucxvmm::copy {
namespace {

// No two leases share a cache line of the GPU's.
constexpr std::int64_t kAlignment = 128;
constexpr std::int64_t kMiB = std::int64_t{1} << 20;

}  // namespace

Lease heap_lease(std::int64_t size) {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would fill it first
    const auto memory = std::make_shared_for_overwrite<std::max_align_t[]>(
        static_cast<std::size_t>(size) / sizeof(std::max_align_t) + 1);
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

std::unique_ptr<StagingPool::Slab> StagingPool::make_slab() const {
    const auto bytes = static_cast<std::size_t>(size_.slab_bytes);
    auto slab = std::make_unique<Slab>();
    if (context_) {
        slab->memory = cuda::allocate(context_, bytes);
    } else {
        slab->pages.emplace(bytes);
    }
    return slab;
}

std::shared_ptr<StagingPool::Slab> StagingPool::take_slab() {
    std::unique_ptr<Slab> slab;
    {
        const std::lock_guard lock(shelf_->mutex);
        if (!shelf_->slabs.empty()) {
            slab = std::move(shelf_->slabs.back());
            shelf_->slabs.pop_back();
        } else if (made_ < size_.slabs) {
            // So that putting one back cannot fail.
            shelf_->slabs.reserve(static_cast<std::size_t>(made_) + 1);
            slab = make_slab();
            ++made_;
        } else {
            return nullptr;
        }
    }
    return {slab.release(), [shelf = shelf_](Slab* returned) {
                const std::lock_guard lock(shelf->mutex);
                shelf->slabs.emplace_back(returned);
            }};
}

std::optional<Lease> StagingPool::try_lease(std::int64_t size) {
    if (size > size_.slab_bytes || size_.slabs == 0) {
        throw Error(Code::unsupported,
                    "UCXVMM_DEVICE_STAGING leaves no room for staging on the GPU");
    }
    std::shared_ptr<Slab> slab = open_.lock();
    if (!slab || used_ + size > size_.slab_bytes) {
        slab.reset();
        slab = take_slab();
        if (!slab) {
            return std::nullopt;
        }
        open_ = slab;
        used_ = 0;
    }
    // Asked each time, because the context that pinned the slab may have been reset.
    if (slab->pages && slab->pages->pinned_by() == nullptr) {
        slab->pages->pin();
    }
    std::byte* first =
        slab->pages ? slab->pages->data() : reinterpret_cast<std::byte*>(slab->memory->get());
    const Lease lease{first + used_, size, !slab->pages, slab};
    used_ += (size + kAlignment - 1) / kAlignment * kAlignment;
    return lease;
}

}  // namespace ucxvmm::copy
