#include "exec/program_cache.hpp"

#include <bit>
#include <vector>

#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "kernel/program.hpp"

namespace ucxvmm::exec {

void ProgramCache::sweep() {
    unswept_bytes_ = 0;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
        if (!entry->second.node.expired()) {
            ++entry;
            continue;
        }
        if (entry->second.memory.use_count() == 1) {
            spare_.emplace(entry->second.capacity, std::move(entry->second.memory));
        }
        entry = entries_.erase(entry);
    }
}

ProgramCache::Entry ProgramCache::make_entry(const layout::NodePtr& node, CUstream stream) {
    for (auto twin = entries_.lower_bound({node->hash, 0});
         twin != entries_.end() && twin->first.first == node->hash; ++twin) {
        if (const layout::NodePtr other = twin->second.node.lock();
            other && same_shape(*other, *node)) {
            return {node, twin->second.capacity, twin->second.memory};
        }
    }
    const std::vector<std::uint64_t> words =
        if_memory_allows("a datatype's table", [&] { return kernel::compile_program(*node); });
    const std::size_t bytes = words.size() * sizeof(words[0]);
    const std::size_t capacity = std::bit_ceil(bytes);
    const cuda::Current current(context_->handle());
    auto spare = spare_.extract(capacity);
    cuda::DeviceMemory memory =
        spare ? std::move(spare.mapped()) : cuda::allocate(context_, capacity);
    // A copy from pageable memory has read its source by the time it returns.
    UCXVMM_CUDA(cuMemcpyHtoDAsync, memory->get(), words.data(), bytes, stream);
    return {node, capacity, std::move(memory)};
}

std::int64_t ProgramCache::address_of(const layout::NodePtr& node, CUstream stream) {
    auto entry = entries_.find({node->hash, node->id});
    if (entry == entries_.end()) {
        // A sweep visits every entry, so it waits until there is enough to pay for that.
        constexpr std::size_t kBytesPerVisit = 256;
        if (unswept_bytes_ >= entries_.size() * kBytesPerVisit) {
            sweep();
        }
        entry = entries_.emplace(std::pair{node->hash, node->id}, make_entry(node, stream)).first;
        unswept_bytes_ += entry->second.capacity;
    }
    return static_cast<std::int64_t>(entry->second.memory->get());
}

}  // namespace ucxvmm::exec
