#include "exec/program_cache.hpp"

#include <bit>
#include <vector>

#include "base/error.hpp"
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

ProgramCache::Entry ProgramCache::make_entry(const layout::NodePtr& node, Uploader& uploader) {
    for (auto twin = entries_.lower_bound({node->hash, 0});
         twin != entries_.end() && twin->first.first == node->hash; ++twin) {
        if (const layout::NodePtr other = twin->second.node.lock();
            other && same_shape(*other, *node)) {
            return {node, twin->second.capacity, twin->second.memory};
        }
    }
    std::vector<std::uint64_t> words =
        if_memory_allows("a datatype's table", [&] { return kernel::compile_program(*node); });
    const std::size_t capacity = std::bit_ceil(words.size() * sizeof(words[0]));
    const cuda::Current current(context_->handle());
    auto spare = spare_.extract(capacity);
    cuda::DeviceMemory memory =
        spare ? std::move(spare.mapped()) : cuda::allocate(context_, capacity);
    uploader.upload(memory->get(), std::move(words));
    return {node, capacity, std::move(memory)};
}

std::int64_t ProgramCache::address_of(const layout::NodePtr& node, Uploader& uploader) {
    auto entry = entries_.find({node->hash, node->id});
    if (entry == entries_.end()) {
        // A sweep visits every entry, so it waits until there is enough to pay for that.
        constexpr std::size_t kBytesPerVisit = 256;
        if (unswept_bytes_ >= entries_.size() * kBytesPerVisit) {
            sweep();
        }
        entry = entries_.emplace(std::pair{node->hash, node->id}, make_entry(node, uploader)).first;
        unswept_bytes_ += entry->second.capacity;
    }
    return static_cast<std::int64_t>(entry->second.memory->get());
}

}  // namespace ucxvmm::exec
