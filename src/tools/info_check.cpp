#include "tools/info_check.hpp"

#include <functional>
#include <numeric>
#include <vector>

#include "cuda/context.hpp"
#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"
#include "peer/exports.hpp"
#include "registration/registrar.hpp"
#include "ucxvmm/ucxvmm.h"

namespace ucxvmm::tools {
namespace {

using cuda::driver;
using memory::Kind;

constexpr std::size_t kHandleBytes = std::size_t{2} << 20;
constexpr std::size_t kBytes = 2 * kHandleBytes;

// Undoes the steps of a check in reverse.
class Cleanup : Immovable {
  public:
    Cleanup() = default;
    ~Cleanup() {
        for (; !steps_.empty(); steps_.pop_back()) {
            steps_.back()();
        }
    }

    void add(std::function<void()> step) { steps_.push_back(std::move(step)); }

  private:
    std::vector<std::function<void()>> steps_;
};

CUdeviceptr map_two_handles(Kind kind, bool exportable, int device, Cleanup& cleanup) {
    constexpr int kHostNuma = 3;  // cuda.h names it from 12.2 on
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes =
        exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE;
    properties.location = kind == Kind::vmm_host
                              ? CUmemLocation{static_cast<CUmemLocationType>(kHostNuma), 0}
                              : access.location;
    int rdma = 0;
    UCXVMM_CUDA(cuDeviceGetAttribute, &rdma,
                CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device);
    properties.allocFlags.gpuDirectRDMACapable = kind == Kind::vmm_device && rdma != 0 ? 1 : 0;
    CUdeviceptr base = 0;
    UCXVMM_CUDA(cuMemAddressReserve, &base, kBytes, 0, 0, 0);
    cleanup.add([=] { driver().cuMemAddressFree(base, kBytes); });
    for (const CUdeviceptr at : {base, base + kHandleBytes}) {
        CUmemGenericAllocationHandle handle = 0;
        UCXVMM_CUDA(cuMemCreate, &handle, kHandleBytes, &properties, 0);
        cleanup.add([=] { driver().cuMemRelease(handle); });
        UCXVMM_CUDA(cuMemMap, at, kHandleBytes, 0, handle, 0);
        cleanup.add([=] { driver().cuMemUnmap(at, kHandleBytes); });
    }
    UCXVMM_CUDA(cuMemSetAccess, base, kBytes, &access, 1);
    return base;
}

std::int64_t allocate(Kind kind, bool exportable, int device, Cleanup& cleanup) {
    CUdeviceptr address = 0;
    if (kind == Kind::host || kind == Kind::pinned) {
        const auto pages = std::make_shared<cuda::HostPages>(kBytes);
        cleanup.add([pages] {});
        if (kind == Kind::pinned) {
            pages->pin();
        }
        return layout::address_of(pages->data());
    }
    if (kind == Kind::vmm_device || kind == Kind::vmm_host) {
        return static_cast<std::int64_t>(map_two_handles(kind, exportable, device, cleanup));
    }
    if (kind == Kind::device) {
        UCXVMM_CUDA(cuMemAlloc, &address, kBytes);
    } else if (kind == Kind::managed) {
        UCXVMM_CUDA(cuMemAllocManaged, &address, kBytes, CU_MEM_ATTACH_GLOBAL);
    } else {
        UCXVMM_CUDA(cuMemAllocAsync, &address, kBytes, nullptr);
        UCXVMM_CUDA(cuStreamSynchronize, nullptr);
    }
    cleanup.add([=] { driver().cuMemFree(address); });
    return static_cast<std::int64_t>(address);
}

void require(ucxvmm_code code) {
    if (code != UCXVMM_OK) {
        throw Error(static_cast<Code>(code), ucxvmm_last_error());
    }
}

void copy_there_and_back(void* memory, Cleanup& cleanup) {
    ucxvmm_layout* word = nullptr;
    ucxvmm_layout* every_other = nullptr;
    require(ucxvmm_layout_bytes(4, &word));
    cleanup.add([=] { ucxvmm_layout_free(word); });
    require(ucxvmm_layout_strided(kBytes / 8, 8, word, &every_other));
    cleanup.add([=] { ucxvmm_layout_free(every_other); });

    std::vector<std::uint32_t> sent(kBytes / 8);
    std::vector<std::uint32_t> back(sent.size());
    std::iota(sent.begin(), sent.end(), 1);
    require(ucxvmm_unpack(sent.data(), memory, every_other, 0, kBytes / 2));
    require(ucxvmm_pack(memory, every_other, 0, kBytes / 2, back.data()));
    if (back != sent) {
        throw Error(Code::cuda, "the bytes came back changed");
    }
}

void export_all(memory::Range addresses) {
    peer::Exports exports;
    for (const auto& shared : exports.share(registration::mappings_under(addresses), 0)) {
        if (!shared->reservation.empty()) {
            exports.descriptors_for({&shared->id, 1}, 0);
        }
    }
}

// Memory that the plan leaves to staging is no fault.
std::string try_registering(void* memory, ucp_context_h context) {
    ucxvmm_registration* registration = nullptr;
    const ucxvmm_code code = ucxvmm_register(context, memory, kBytes, &registration);
    if (code == UCXVMM_ERR_UNSUPPORTED) {
        return text("not registered: ", ucxvmm_last_error());
    }
    require(code);
    ucxvmm_deregister(registration);
    return "registered";
}

}  // namespace

Finding check_kind(Kind kind, bool exportable, int device, ucp_context_h context) {
    Finding finding;
    finding.status = attempt([&] {
        const cuda::PrimaryContext primary(device);
        const cuda::Current current(primary.handle());
        Cleanup cleanup;
        const std::int64_t address = allocate(kind, exportable, device, cleanup);
        const memory::Mapping mapping = memory::mapping_at(address);
        if (mapping.kind != kind) {
            throw Error(Code::cuda, "it is taken for ", name_of(mapping.kind), " memory");
        }
        copy_there_and_back(layout::pointer_to(address), cleanup);
        if (mapping.shareable) {
            export_all({address, address + static_cast<std::int64_t>(kBytes)});
        }
        finding.remark = text("copied, ", mapping.shareable ? "exported, " : "",
                              try_registering(layout::pointer_to(address), context));
    });
    return finding;
}

}  // namespace ucxvmm::tools
