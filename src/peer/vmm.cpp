#include "peer/vmm.hpp"

#include <utility>

#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::peer {

using cuda::driver;

ImportedReservation::ImportedReservation(std::int64_t size)
    : size_(static_cast<std::size_t>(size)) {
    UCXVMM_CUDA(cuMemAddressReserve, &base_, size_, 0, 0, 0);
}

ImportedReservation::~ImportedReservation() {
    driver().cuMemAddressFree(base_, size_);
}

ImportedHandle::ImportedHandle(std::shared_ptr<ImportedReservation> imported, std::int64_t offset,
                               std::int64_t size, void* exported, CUmemAllocationHandleType type,
                               CUdevice device)
    : imported_(std::move(imported)),
      address_(imported_->base() + static_cast<CUdeviceptr>(offset)),
      size_(static_cast<std::size_t>(size)) {
    CUmemGenericAllocationHandle handle = 0;
    UCXVMM_CUDA(cuMemImportFromShareableHandle, &handle, exported, type);
    const CUresult mapped = driver().cuMemMap(address_, size_, 0, handle, 0);
    driver().cuMemRelease(handle);  // the mapping holds the memory
    cuda::check(mapped, "cuMemMap");

    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (const CUresult result = driver().cuMemSetAccess(address_, size_, &access, 1);
        result != CUDA_SUCCESS) {
        driver().cuMemUnmap(address_, size_);
        cuda::check(result, "cuMemSetAccess");
    }
}

ImportedHandle::~ImportedHandle() {
    driver().cuMemUnmap(address_, size_);
}

void export_handle(std::int64_t address, CUmemAllocationHandleType type, void* exported) {
    CUmemGenericAllocationHandle handle = 0;
    UCXVMM_CUDA(cuMemRetainAllocationHandle, &handle, layout::pointer_to(address));
    const CUresult result = driver().cuMemExportToShareableHandle(exported, handle, type, 0);
    driver().cuMemRelease(handle);
    cuda::check(result, "cuMemExportToShareableHandle");
}

Descriptor export_handle(std::int64_t address) {
    int number = -1;
    export_handle(address, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, &number);
    return Descriptor(number);
}

}  // namespace ucxvmm::peer
