#include "memory/mapping.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::memory {
namespace {

// The driver writes flags of one to four bytes, so they start from zero.
struct Attributes {
    unsigned memory_type = 0;
    CUcontext context = nullptr;
    unsigned managed = 0;
    int device = 0;
    std::uint64_t id = 0;
    std::int64_t range_start = 0;
    std::int64_t range_size = 0;
    std::int64_t mapping_start = 0;
    std::int64_t mapping_size = 0;
    unsigned ipc_capable = 0;
    CUmemoryPool pool = nullptr;
    std::uint64_t handle_types = 0;
};

Attributes attributes_at(std::int64_t address) {
    Attributes found;
    std::array names = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES};
    std::array<void*, names.size()> values = {
        &found.memory_type,  &found.context,     &found.managed,    &found.device,
        &found.id,           &found.range_start, &found.range_size, &found.mapping_start,
        &found.mapping_size, &found.ipc_capable, &found.pool,       &found.handle_types};
    const CUresult result = cuda::driver().cuPointerGetAttributes(
        names.size(), names.data(), values.data(), static_cast<CUdeviceptr>(address));
    if (result == CUDA_ERROR_DEINITIALIZED) {  // the process is exiting
        return {};
    }
    cuda::check(result, "cuPointerGetAttributes");
    return found;
}

struct Reach {
    int device;  // or -1
    bool writes;
};

// A device with access to VMM. Even the one that it lies on has none unless it is granted.
// One that may only read serves only if none may write.
Reach device_reaching(std::int64_t address, int likely) {
    int reader = -1;
    const auto writes = [&](int device) {
        const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, device};
        unsigned long long access = 0;
        if (cuda::driver().cuMemGetAccess(&access, &location, static_cast<CUdeviceptr>(address)) !=
            CUDA_SUCCESS) {
            return false;
        }
        reader = reader < 0 && access == CU_MEM_ACCESS_FLAGS_PROT_READ ? device : reader;
        return access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    };
    if (likely >= 0 && writes(likely)) {
        return {likely, true};
    }
    for (int device = cuda::device_count() - 1; device >= 0; --device) {
        if (writes(device)) {
            return {device, true};
        }
    }
    return {reader, false};
}

// 0 if the driver does not tell.
std::uint64_t attribute_at(std::int64_t address, CUpointer_attribute name) {
    std::uint64_t found = 0;
    void* value = &found;
    const CUresult result =
        cuda::driver().cuPointerGetAttributes(1, &name, &value, static_cast<CUdeviceptr>(address));
    return result == CUDA_SUCCESS ? found : 0;
}

Kind kind_of(const Attributes& found) {
    if (found.managed != 0) {
        return Kind::managed;
    }
    if (found.memory_type == CU_MEMORYTYPE_HOST) {
        return found.context != nullptr || found.pool != nullptr ? Kind::pinned : Kind::vmm_host;
    }
    if (found.pool != nullptr) {
        return Kind::pool;
    }
    return found.context != nullptr ? Kind::device : Kind::vmm_device;
}

}  // namespace

std::string_view name_of(Kind kind) {
    constexpr std::array<std::string_view, 8> names = {
        "host", "pinned", "device", "pool", "managed", "VMM", "host-located VMM", "unmapped"};
    return names.at(static_cast<std::size_t>(kind));
}

Mapping mapping_at(std::int64_t address) {
    if (!cuda::in_use()) {
        return {};
    }
    const Attributes found = attributes_at(address);
    Mapping mapping;
    mapping.allocation = {found.range_start, found.range_start + found.range_size};
    if (found.memory_type == 0) {
        mapping.kind = mapping.allocation.contains(address) ? Kind::hole : Kind::host;
        return mapping;
    }
    mapping.kind = kind_of(found);
    mapping.id = found.id;
    mapping.context = found.context;
    mapping.home = mapping.device = std::max(found.device, 0);
    mapping.shareable = mapping.kind == Kind::device && found.ipc_capable != 0;
    mapping.addresses = mapping.allocation;
    if (mapping.kind == Kind::pool) {
        mapping.pool = found.pool;
        mapping.shareable = (found.handle_types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0;
    }
    const Range mapped{found.mapping_start, found.mapping_start + found.mapping_size};
    if (mapping.kind == Kind::vmm_device || mapping.kind == Kind::vmm_host) {
        // That a mapping is one cuMemMap is not documented. DriverContract checks it.
        mapping.addresses = mapped;
        const std::uint64_t types =
            found.handle_types & (CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | cuda::kFabricHandle);
        // A peer imports one reservation, and a handle may reach into the next.
        mapping.shareable = types != 0 && mapping.allocation.covers(mapped);
        mapping.fabric_only = types == cuda::kFabricHandle;
        mapping.for_rdma =
            attribute_at(address, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE) != 0;
    }
    if (!mapping.addresses.contains(address)) {  // slack beside a small allocation
        return {};
    }
    if (mapping.kind == Kind::vmm_device) {
        const int device = device_reaching(address, mapping.home).device;
        mapping.device = device >= 0 ? device : mapping.home;
    } else if (mapping.kind == Kind::vmm_host) {
        const auto [device, writes] = device_reaching(address, found.device);
        mapping.home = mapping.device = device;
        if (!writes && cpu_can_read(address)) {
            mapping.kind = Kind::pinned;
        } else if (device < 0) {
            mapping.kind = Kind::hole;
        }
    }
    return mapping;
}

std::uint64_t id_at(std::int64_t address) {
    return attribute_at(address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
}

std::uint64_t block_at(std::int64_t address) {
    return attribute_at(address, CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
}

bool cpu_can_read(std::int64_t address) {
    std::byte byte{};
    const iovec into{&byte, 1};
    const iovec from{layout::pointer_to(address), 1};
    // Any other failure means that the call is forbidden here, and says nothing of the address.
    return process_vm_readv(getpid(), &into, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

}  // namespace ucxvmm::memory
