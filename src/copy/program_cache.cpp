#include "copy/program_cache.hpp"

#include <bit>
#include <vector>

#include "copy/program.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::copy {

ProgramCache::Memory ProgramCache::take_memory(std::size_t capacity) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
        if (entry->second.node.expired()) {
            spare_.emplace(entry->second.capacity, std::move(entry->second.memory));
            entry = entries_.erase(entry);
        } else {
            ++entry;
        }
    }
    if (auto spare = spare_.extract(capacity)) {
        return std::move(spare.mapped());
    }
    CUdeviceptr address = 0;
    UCXVMM_CUDA(cuMemAlloc, &address, capacity);
    return std::make_unique<cuda::OwnedAddress>(context_, address, capacity,
                                                cuda::driver().cuMemFree);
}

std::int64_t ProgramCache::address_of(const layout::NodePtr& node, CUstream stream) {
    auto entry = entries_.find(node->id);
    if (entry == entries_.end()) {
        const std::vector<std::uint64_t> words = compile_program(*node);
        const std::size_t bytes = words.size() * sizeof(words[0]);
        const std::size_t capacity = std::bit_ceil(bytes);
        const cuda::Current current(context_->handle());
        Memory memory = take_memory(capacity);
        // A copy from pageable memory has read its source by the time it returns.
        UCXVMM_CUDA(cuMemcpyHtoDAsync, memory->get(), words.data(), bytes, stream);
        entry = entries_.emplace(node->id, Entry{node, capacity, std::move(memory)}).first;
    }
    return static_cast<std::int64_t>(entry->second.memory->get());
}

}  // namespace ucxvmm::copy
