#include "peer/exports.hpp"

#include <utility>

#include "cuda/context.hpp"
#include "cuda/driver.hpp"
#include "peer/least_recent.hpp"

namespace ucxvmm::peer {

void Exports::revoke(const Entry& entry) {
    for (const std::uint32_t peer : entry.peers) {
        revocations_.push_back({peer, entry.shared->id});
    }
}

void Exports::check() {
    std::erase_if(entries_, [&](const auto& item) {
        const auto& [id, entry] = item;
        const bool freed = memory::mapping_at(entry.shared->addresses.begin).id != id;
        if (freed) {
            revoke(entry);
        }
        return freed;
    });
}

std::shared_ptr<const Shared> Exports::share(const memory::Mapping& mapping, std::uint32_t peer) {
    auto entry = entries_.find(mapping.id);
    if (entry == entries_.end()) {
        check();
        while (entries_.size() >= capacity_) {
            const auto oldest =
                least_recent(entries_, [](const Entry& one) { return one.shared.use_count() > 1; });
            if (oldest == entries_.end()) {
                break;
            }
            revoke(oldest->second);
            entries_.erase(oldest);
        }
        Shared shared{mapping.id, mapping.addresses, {}};
        const cuda::Current current(mapping.context);
        UCXVMM_CUDA(cuIpcGetMemHandle, &shared.handle,
                    static_cast<CUdeviceptr>(mapping.addresses.begin));
        entry = entries_.emplace(mapping.id, Entry{std::make_shared<Shared>(shared), {}}).first;
    }
    entry->second.peers.insert(peer);
    entry->second.last_use = ++clock_;
    return entry->second.shared;
}

std::vector<Revocation> Exports::take_revocations() {
    return std::exchange(revocations_, {});
}

}  // namespace ucxvmm::peer
