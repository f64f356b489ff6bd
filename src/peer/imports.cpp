#include "peer/imports.hpp"

#include "cuda/driver.hpp"
#include "peer/least_recent.hpp"

namespace ucxvmm::peer {
namespace {

// A GPU that is never idle cannot close mappings, so past this it gets no new ones. That bounds
// the freed memory that we keep from our peers.
constexpr std::int64_t kMostUnreleasedBytes = std::int64_t{1} << 30;

// Throws what may pass, and returns what will not.
Status open(const Shared& shared, const cuda::ContextPtr& context, Import& import) {
    if (context->release_if_idle() > kMostUnreleasedBytes) {
        throw Error(Code::memory, "the GPU has been too busy to unmap the memory that peers freed");
    }
    const cuda::Current current(context->handle());
    CUdeviceptr address = 0;
    const CUresult result = cuda::driver().cuIpcOpenMemHandle(&address, shared.handle,
                                                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    Status status = attempt([&] { cuda::check(result, "cuIpcOpenMemHandle"); });
    if (status.ok()) {
        import = std::make_shared<cuda::OwnedAddress>(context, address, shared.addresses.size(),
                                                      cuda::driver().cuIpcCloseMemHandle);
    } else if (result == CUDA_ERROR_ALREADY_MAPPED || result == CUDA_ERROR_OUT_OF_MEMORY) {
        // The first: a small allocation took the place of one that we have yet to close.
        status.throw_if_failed();
    }
    return status;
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
        Entry opened;
        opened.failure = open(shared, context, opened.import);
        entry = entries_.emplace(key, std::move(opened)).first;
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
