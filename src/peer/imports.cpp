#include "peer/imports.hpp"

#include "cuda/driver.hpp"
#include "peer/least_recent.hpp"

namespace ucxvmm::peer {
namespace {

Import open(const Shared& shared, const cuda::ContextPtr& context) {
    const cuda::Current current(context->handle());
    CUdeviceptr address = 0;
    UCXVMM_CUDA(cuIpcOpenMemHandle, &address, shared.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    return std::make_shared<cuda::OwnedAddress>(context, address,
                                                cuda::driver().cuIpcCloseMemHandle);
}

}  // namespace

Import Imports::map(std::uint32_t peer, const Shared& shared, const cuda::ContextPtr& context) {
    const Key key{peer, shared.id, context};
    auto entry = entries_.find(key);
    if (entry == entries_.end()) {
        while (entries_.size() >= capacity_) {
            const auto oldest =
                least_recent(entries_, [](const Entry& one) { return one.import.use_count() > 1; });
            if (oldest == entries_.end()) {
                break;
            }
            entries_.erase(oldest);
        }
        entry = entries_.try_emplace(key).first;
        entry->second.failure = attempt([&] { entry->second.import = open(shared, context); });
    }
    entry->second.last_use = ++clock_;
    entry->second.failure.throw_if_failed();
    return entry->second.import;
}

void Imports::forget(std::uint32_t peer, std::uint64_t id) {
    entries_.erase(entries_.lower_bound({peer, id, nullptr}),
                   entries_.lower_bound({peer, id + 1, nullptr}));
}

}  // namespace ucxvmm::peer
