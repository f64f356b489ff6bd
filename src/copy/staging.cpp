#include "copy/staging.hpp"

#include <utility>

namespace ucxvmm::copy {
namespace {

// No two leases share a cache line of the GPU's.
constexpr std::int64_t kAlignment = 128;

}  // namespace

std::shared_ptr<StagingPool::Slab> StagingPool::take_slab() {
    std::unique_ptr<Slab> slab;
    {
        const std::lock_guard lock(shelf_->mutex);
        if (!shelf_->slabs.empty()) {
            slab = std::move(shelf_->slabs.back());
            shelf_->slabs.pop_back();
        } else if (made_ < max_slabs_) {
            shelf_->slabs.reserve(made_ + 1);  // so that putting one back cannot fail
            slab = std::make_unique<Slab>(kSlabBytes);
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
    if (!open_ || used_ + size > kSlabBytes) {
        open_.reset();
        open_ = take_slab();
        used_ = 0;
        if (!open_) {
            return std::nullopt;
        }
    }
    // Asked each time, because the context that pinned the slab may have been reset.
    if (open_->pinned_by() == nullptr) {
        open_->pin();
    }
    const Lease lease{open_->data() + used_, size, open_};
    used_ += (size + kAlignment - 1) / kAlignment * kAlignment;
    return lease;
}

}  // namespace ucxvmm::copy
