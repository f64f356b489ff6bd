#include "peer/exports.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/least_recent.hpp"
#include "cuda/context.hpp"
#include "cuda/driver.hpp"
#include "peer/mirror.hpp"

namespace ucxvmm::peer {
namespace {

Shared describe(const memory::Mapping& mapping) {
    Shared shared{mapping.id, mapping.addresses, {}, {}, {}};
    UCXVMM_CUDA(cuDeviceGetUuid, &shared.gpu, mapping.device);
    if (mapping.kind != memory::Kind::device) {
        shared.reservation = mapping.allocation;
        return shared;
    }
    const cuda::Current current(mapping.context);
    UCXVMM_CUDA(cuIpcGetMemHandle, &shared.handle,
                static_cast<CUdeviceptr>(mapping.addresses.begin));
    return shared;
}

}  // namespace

void Exports::revoke(const Entry& entry) {
    for (const std::uint32_t peer : entry.peers) {
        revocations_.push_back({peer, entry.shared->id});
    }
}

void Exports::check() {
    std::erase_if(entries_, [&](const auto& item) {
        const auto& [id, entry] = item;
        const bool freed = memory::id_at(entry.shared->addresses.begin) != id;
        if (freed) {
            revoke(entry);
        }
        return freed;
    });
}

std::vector<std::shared_ptr<const Shared>> Exports::share(std::span<const memory::Mapping> mappings,
                                                          std::uint32_t peer) {
    std::vector<std::shared_ptr<const Shared>> shared;
    shared.reserve(mappings.size());
    bool checked = false;
    for (const memory::Mapping& mapping : mappings) {
        auto entry = entries_.find(mapping.id);
        if (entry == entries_.end()) {
            if (!std::exchange(checked, true)) {
                check();
            }
            evict(
                entries_, capacity_, [](const Entry& one) { return one.shared.use_count() > 1; },
                [&](const Entry& one) { revoke(one); });
            entry =
                entries_.emplace(mapping.id, Entry{std::make_shared<Shared>(describe(mapping)), {}})
                    .first;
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
            memory::id_at(entry->second.shared->addresses.begin) != id) {
            throw Error(Code::buffer, "the peer asks for a handle that it is not being offered");
        }
        descriptors.push_back(export_handle(entry->second.shared->addresses.begin));
    }
    return descriptors;
}

std::vector<Revocation> Exports::take_revocations() {
    return std::exchange(revocations_, {});
}

}  // namespace ucxvmm::peer
