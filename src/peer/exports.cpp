#include "peer/exports.hpp"

#include <utility>

#include "base/error.hpp"
#include "cuda/context.hpp"
#include "cuda/driver.hpp"
#include "peer/own_handles.hpp"
#include "peer/vmm.hpp"

namespace ucxvmm::peer {
namespace {

constexpr std::size_t kChecksPerExport = 3;

Shared describe(const memory::Mapping& mapping) {
    Shared shared{mapping.id, mapping.addresses, {}, {}, {}};
    shared.gpu = cuda::uuid_of(mapping.home);
    if (mapping.kind == memory::Kind::pool) {
        shared.pool = export_allocation(mapping, shared.handle);
        return shared;
    }
    if (mapping.kind != memory::Kind::device) {
        shared.reservation = mapping.allocation;
        if (mapping.fabric_only) {
            export_handle(mapping.addresses.begin, cuda::kFabricHandle, &shared.handle);
            shared.is_fabric_handle = 1;
        }
        return shared;
    }
    const cuda::Current current(mapping.context);
    UCXVMM_CUDA(cuIpcGetMemHandle, &shared.handle,
                static_cast<CUdeviceptr>(mapping.addresses.begin));
    if (cuda::shares_a_block(mapping.addresses.size())) {
        note_own_handle(shared.handle);
    }
    return shared;
}

bool is_freed(const Shared& shared) {
    return memory::id_at(shared.addresses.begin) != shared.id;
}

}  // namespace

Exports::Entries::iterator Exports::revoke(Entries::iterator entry) {
    const Shared& shared = *entry->second.shared;
    const bool large = large_.erase(shared.id) > 0;
    for (const std::uint32_t peer : entry->second.peers) {
        revocations_.push_back({peer, shared.id, large});
    }
    ++dropped_;
    ids_.erase(shared.addresses.end);
    return entries_.erase(entry);
}

// The newest are the likeliest to have been freed. The rest take turns.
void Exports::check(std::size_t live) {
    const auto freed = [](Entries::iterator entry) { return is_freed(*entry->second.shared); };
    auto newest = entries_.end();
    for (std::size_t left = live; left > 0 && newest != entries_.begin();) {
        if (freed(--newest)) {
            newest = revoke(newest);
        } else {
            --left;
        }
    }
    auto entry = entries_.upper_bound(last_checked_);
    const auto is_older = [&] {
        return entry != entries_.end() && newest != entries_.end() && entry->first < newest->first;
    };
    for (std::size_t left = live; left > 0 && is_older();) {
        last_checked_ = entry->first;
        if (freed(entry)) {
            entry = revoke(entry);
        } else {
            ++entry;
            --left;
        }
    }
    if (!is_older()) {
        last_checked_ = 0;
    }
}

void Exports::check_large() {
    for (auto id = large_.begin(); id != large_.end();) {
        if (const auto entry = entries_.find(*id++); is_freed(*entry->second.shared)) {
            revoke(entry);
        }
    }
}

// Whatever lay at the same addresses has been freed, and a peer must unmap it first.
Exports::Entries::iterator Exports::add(const memory::Mapping& mapping) {
    const auto& [begin, end] = mapping.addresses;
    for (auto old = ids_.upper_bound(begin); old != ids_.end(); old = ids_.upper_bound(begin)) {
        const auto entry = entries_.find(old->second);
        if (entry->second.shared->addresses.begin >= end) {
            break;
        }
        revoke(entry);
    }
    check(kChecksPerExport);
    eviction_.make_room(
        entries_, [](const Entry& one) { return one.shared.use_count() > 1; },
        [&](Entries::iterator one) { revoke(one); });
    Entry entry{std::make_shared<Shared>(describe(mapping)), {}};
    ids_[end] = mapping.id;
    if (end - begin >= kLargeBytes) {
        large_.insert(mapping.id);
    }
    return entries_.emplace(mapping.id, std::move(entry)).first;
}

std::vector<std::shared_ptr<const Shared>> Exports::share(std::span<const memory::Mapping> mappings,
                                                          std::uint32_t peer) {
    std::vector<std::shared_ptr<const Shared>> shared;
    shared.reserve(mappings.size());
    for (const memory::Mapping& mapping : mappings) {
        auto entry = entries_.find(mapping.id);
        if (entry == entries_.end()) {
            entry = add(mapping);
        }
        entry->second.peers.insert(peer);
        entry->second.last_use = ++clock_;
        shared.push_back(entry->second.shared);
    }
    return shared;
}

bool Exports::seen_before(std::uint64_t id) {
    return std::exchange(seen_.at(id % seen_.size()), id) == id || entries_.contains(id);
}

std::vector<Descriptor> Exports::descriptors_for(std::span<const std::uint64_t> ids,
                                                 std::uint32_t peer) {
    std::vector<Descriptor> descriptors;
    for (const std::uint64_t id : ids) {
        const auto entry = entries_.find(id);
        if (entry == entries_.end() || !entry->second.peers.contains(peer) ||
            is_freed(*entry->second.shared)) {
            throw Error(Code::buffer, "the peer asks for a handle that it is not being offered");
        }
        const Shared& shared = *entry->second.shared;
        descriptors.push_back(shared.pool == PoolName{}
                                  ? export_handle(shared.addresses.begin)
                                  : export_pool(memory::mapping_at(shared.addresses.begin).pool));
    }
    return descriptors;
}

std::vector<Revocation> Exports::take_revocations() {
    return std::exchange(revocations_, {});
}

}  // namespace ucxvmm::peer
