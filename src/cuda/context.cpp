#include "cuda/context.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::cuda {
namespace {

CUcontext current_on(CUdevice device) {
    CUcontext current = nullptr;
    CUdevice its_device = 0;
    const bool fits = driver().cuCtxGetCurrent(&current) == CUDA_SUCCESS && current != nullptr &&
                      driver().cuCtxGetDevice(&its_device) == CUDA_SUCCESS && its_device == device;
    return fits ? current : nullptr;
}

}  // namespace

Current::Current(CUcontext context) {
    UCXVMM_CUDA(cuCtxPushCurrent, context);
}

Current::~Current() {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
}

PrimaryContext::PrimaryContext(CUdevice device) : device_(device) {
    UCXVMM_CUDA(cuDevicePrimaryCtxRetain, &handle_, device);
}

PrimaryContext::~PrimaryContext() {
    driver().cuDevicePrimaryCtxRelease(device_);
}

Context::Context(CUcontext handle, CUdevice device)
    : handle_(handle != nullptr ? handle : current_on(device)),
      device_(device),
      page_(static_cast<std::size_t>(getpagesize())) {
    if (handle_ == nullptr) {
        primary_ = std::make_unique<PrimaryContext>(device);
        handle_ = primary_->handle();
    }
    if (attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
        throw Error(Code::cuda, "GPU ", device, " cannot reach pinned memory by its host address");
    }
    const Current current(handle_);
    page_.pin();
}

int Context::attribute(CUdevice_attribute which) const {
    int value = 0;
    UCXVMM_CUDA(cuDeviceGetAttribute, &value, which, device_);
    return value;
}

std::uint64_t* Context::flag() const {
    return reinterpret_cast<std::uint64_t*>(page_.data());
}

}  // namespace ucxvmm::cuda
