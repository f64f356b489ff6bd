#include "exec/scratch.hpp"

#include <algorithm>
#include <bit>

#include "layout/host_copy.hpp"

namespace ucxvmm::exec {
namespace {

// The driver gives smaller allocations a shared page, which peers cannot always map.
constexpr std::int64_t kLeastBytes = std::int64_t{2} << 20;

}  // namespace

ScratchPool::Entry ScratchPool::allocate(std::int64_t size) {
    if (kept_bytes_ == 0) {
        throw Error(Code::unsupported, "UCXVMM_DEVICE_STAGING is 0");
    }
    const auto rounded = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(std::max(size, kLeastBytes))));
    const auto fits = [&] {
        std::int64_t total = rounded;
        for (const Entry& entry : kept_) {
            total += entry.capacity;
        }
        return total <= kept_bytes_;
    };
    if (rounded <= kept_bytes_ && !fits()) {
        std::erase_if(kept_, [](const Entry& entry) { return entry.idle(); });
    }
    context_->require_room();
    const std::int64_t capacity = fits() ? rounded : std::max(size, kLeastBytes);
    Entry entry{capacity, cuda::allocate(context_, static_cast<std::size_t>(capacity))};
    if (fits()) {
        kept_.push_back(entry);
    }
    return entry;
}

Lease ScratchPool::lease(std::int64_t size) {
    const auto spare = std::find_if(kept_.begin(), kept_.end(), [&](const Entry& entry) {
        return entry.idle() && entry.capacity >= size;
    });
    const auto memory = spare != kept_.end() ? spare->memory : allocate(size).memory;
    return {layout::pointer_to(static_cast<std::int64_t>(memory->get())), size, true, memory};
}

}  // namespace ucxvmm::exec
