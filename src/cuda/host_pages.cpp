#include "cuda/host_pages.hpp"

#include <sys/mman.h>

#include "base/error.hpp"
#include "cuda/context.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::cuda {
namespace {

std::byte* map_pages(std::size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        throw Error(Code::memory, "out of host memory for ", size, " bytes of staging");
    }
    // After a fork, copy-on-write could part the pages that we see from those that the GPU sees.
    madvise(pages, size, MADV_DONTFORK);
    return static_cast<std::byte*>(pages);
}

}  // namespace

HostPages::HostPages(std::size_t size) : data_(map_pages(size)), size_(size) {}

// If they may still be pinned, the pages are kept: whatever came next at their address would pass
// for pinned, and kernels would see the old pages.
HostPages::~HostPages() {
    attempt([&] {
        if (CUcontext owner = pinned_by()) {
            const Current current(owner);
            UCXVMM_CUDA(cuMemHostUnregister, data_);
        }
        munmap(data_, size_);
    });
}

void HostPages::pin() {
    UCXVMM_CUDA(cuMemHostRegister, data_, size_,
                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

CUcontext HostPages::pinned_by() const {
    CUcontext owner = nullptr;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT;
    void* value = &owner;
    const CUresult result = driver().cuPointerGetAttributes(1, &attribute, &value,
                                                            reinterpret_cast<CUdeviceptr>(data_));
    if (result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
        result == CUDA_ERROR_INVALID_CONTEXT) {
        return nullptr;
    }
    check(result, "cuPointerGetAttributes");
    return owner;
}

}  // namespace ucxvmm::cuda
