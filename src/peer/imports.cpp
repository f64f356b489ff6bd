#include "peer/imports.hpp"

#include <algorithm>
#include <cstring>

#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::peer {
namespace {

constexpr const char* kTooSmall = "the peer's allocation is smaller than it says";

// A VMM handle needs no such check: cuMemMap refuses any size but its own.
bool has_its_size(std::int64_t first, const Shared& shared) {
    return memory::mapping_at(first).allocation.covers({first, first + shared.addresses.size()});
}

// Throws what may pass, and returns what will not.
Status open_allocation(const Shared& shared, const cuda::ContextPtr& context, Import& import) {
    const cuda::Current current(context->handle());
    CUdeviceptr address = 0;
    const CUresult result = cuda::driver().cuIpcOpenMemHandle(&address, shared.handle,
                                                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    Status status = attempt([&] { cuda::check(result, "cuIpcOpenMemHandle"); });
    // The first: a small allocation took the place of one that we have yet to close.
    if (result == CUDA_ERROR_ALREADY_MAPPED || result == CUDA_ERROR_OUT_OF_MEMORY) {
        throw Error(Code::memory, status.cause);
    }
    if (!status.ok()) {
        return status;
    }
    const auto first = static_cast<std::int64_t>(address);
    auto mapped = std::make_shared<cuda::OwnedAddress>(context, address, shared.addresses.size(),
                                                       cuda::driver().cuIpcCloseMemHandle);
    if (!has_its_size(first, shared)) {
        return {Code::transport, kTooSmall};
    }
    import = {first, std::move(mapped)};
    return {};
}

// Its ordinal, unless it is this device or is hidden.
std::optional<CUdevice> other_device(CUdevice own, const CUuuid& gpu) {
    for (int device = cuda::device_count() - 1; device >= 0; --device) {
        if (device != own && is_gpu(device, gpu)) {
            return device;
        }
    }
    return std::nullopt;
}

}  // namespace

bool is_gpu(CUdevice device, const CUuuid& gpu) {
    const CUuuid ours = cuda::uuid_of(device);
    return std::memcmp(&ours, &gpu, sizeof(gpu)) == 0;
}

void require_reach(const cuda::Context& context, const CUuuid& gpu) {
    int reaches = 1;
    if (const auto other = other_device(context.device(), gpu)) {
        UCXVMM_CUDA(cuDeviceCanAccessPeer, &reaches, context.device(), *other);
    }
    if (reaches == 0) {
        throw Error(Code::unsupported, "the two GPUs have no peer access");
    }
}

// Of the two kinds of link, only NVLink has native atomics.
bool over_pcie(CUdevice device, const CUuuid& gpu) {
    int atomics = 1;
    if (const auto other = other_device(device, gpu)) {
        UCXVMM_CUDA(cuDeviceGetP2PAttribute, &atomics,
                    CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, device, *other);
    }
    return atomics == 0;
}

void Imports::require_room(cuda::Context& context) const {
    if (room_ == Room::bounded) {
        context.require_room();
    }
}

Import Imports::map_from_pool(const Wanted& wanted,
                              const std::shared_ptr<ImportedPool>& pool) const {
    const auto& [peer, id, context] = wanted.key;
    const Shared& shared = wanted.shared;
    require_room(*context);
    const auto import =
        std::make_shared<PoolImport>(pool, id, shared.addresses, shared.handle, context);
    if (!has_its_size(import->address(), shared)) {
        throw Error(Code::transport, kTooSmall);
    }
    return {import->address(), import};
}

// Leaves the entry pending if the peer must be asked for a descriptor.
void Imports::open(Entry& entry, const Wanted& wanted) {
    const auto& [peer, id, context] = wanted.key;
    const Shared& shared = wanted.shared;
    if (shared.reservation.empty() && shared.pool == PoolName{}) {
        require_room(*context);
        entry.failure = open_allocation(shared, context, entry.import);
    } else if (const auto pool = find_pool(shared.pool); pool || shared.is_fabric_handle != 0) {
        CUipcMemHandle handle = shared.handle;
        entry.failure = attempt([&] {
            entry.import = pool ? map_from_pool(wanted, pool)
                                : map_handle(wanted, &handle, cuda::kFabricHandle);
        });
        entry.lasting = entry.failure.code != Code::memory;
    } else {
        if (!mailbox_) {
            mailbox_.emplace();
        }
        requests_[peer].queue.push_back(wanted);
    }
}

std::optional<Import> Imports::map(std::uint32_t peer, const Shared& shared,
                                   const cuda::ContextPtr& context) {
    const Key key{peer, shared.id, context};
    auto entry = entries_.find(key);
    if (entry == entries_.end()) {
        eviction_.make_room(entries_, [](const Entry& one) {
            return one.pending() || one.import.hold.use_count() > 1;
        });
        Entry added;
        added.failure = attempt([&] { require_reach(*context, shared.gpu); });
        if (added.failure.ok()) {
            open(added, {key, shared});
        }
        entry = entries_.emplace(key, std::move(added)).first;
    }
    entry->second.last_use = ++clock_;
    if (!entry->second.lasting) {
        const Status failure = entries_.extract(entry).mapped().failure;
        throw Error(failure.code, failure.cause);
    }
    entry->second.failure.throw_if_failed();
    return entry->second.pending() ? std::nullopt : std::optional(entry->second.import);
}

std::optional<HandleRequest> Imports::next_request(std::uint32_t peer) {
    Requests& requests = requests_[peer];
    if (requests.asked > 0 || requests.queue.empty()) {
        return std::nullopt;
    }
    requests.asked = std::min(requests.queue.size(), kMostDescriptorsAtOnce);
    HandleRequest request{mailbox_->invite(), {}};
    requests.ticket = request.mailbox.ticket;
    for (std::size_t i = 0; i < requests.asked; ++i) {
        request.ids.push_back(requests.queue[i].shared.id);
    }
    return request;
}

Import Imports::map_handle(const Wanted& wanted, void* exported, CUmemAllocationHandleType type) {
    const auto& [peer, id, context] = wanted.key;
    const auto& [addresses, reservation] =
        std::tie(wanted.shared.addresses, wanted.shared.reservation);
    const cuda::Current current(context->handle());
    const ReservationKey key{peer, reservation.begin, reservation.end, context.get()};
    std::shared_ptr<ImportedReservation> imported = reservations_[key].lock();
    if (!imported) {
        std::erase_if(reservations_, [](const auto& known) { return known.second.expired(); });
        reservations_[key] = imported = std::make_shared<ImportedReservation>(reservation.size());
    }
    const auto handle =
        std::make_shared<ImportedHandle>(imported, addresses.begin - reservation.begin,
                                         addresses.size(), exported, type, context->device());
    return {static_cast<std::int64_t>(handle->address()), handle};
}

Import Imports::map_granted(const Wanted& wanted, const Descriptor& descriptor) {
    if (wanted.shared.pool == PoolName{}) {
        return map_handle(wanted, layout::pointer_to(descriptor.get()),
                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    }
    const cuda::Current current(std::get<cuda::ContextPtr>(wanted.key)->handle());
    return map_from_pool(wanted, import_pool(wanted.shared.pool, descriptor));
}

void Imports::on_reply(std::uint32_t peer, const Status& status) {
    Requests& requests = requests_[peer];
    const std::size_t asked = std::exchange(requests.asked, 0);
    const auto descriptors =
        asked > 0 ? mailbox_->collect(requests.ticket) : std::vector<Descriptor>{};
    for (std::size_t i = 0; i < asked; ++i, requests.queue.pop_front()) {
        const auto entry = entries_.find(requests.queue.front().key);
        if (entry == entries_.end() || !entry->second.pending()) {  // revoked meanwhile
            continue;
        }
        entry->second.failure = attempt([&] {
            status.throw_if_failed();
            if (descriptors.size() != asked) {
                throw Error(Code::transport, "the peer's descriptors did not all arrive");
            }
            entry->second.import = map_granted(requests.queue.front(), descriptors[i]);
        });
        entry->second.lasting = status.ok() && descriptors.size() == asked &&
                                entry->second.failure.code != Code::memory;
    }
}

void Imports::forget(std::uint32_t peer, std::uint64_t id) {
    entries_.erase(entries_.lower_bound({peer, id, nullptr}),
                   entries_.lower_bound({peer, id + 1, nullptr}));
}

}  // namespace ucxvmm::peer
