// What UCX's CUDA module calls and the simulated driver lacks. The module also needs a
// libnvidia-ml.so.1, so it loads only where a test has put this library under that name.
#include <cuda.h>

#include <array>
#include <cstddef>

#include "test/sim/physical.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RETURNS(result, name)                 \
    int stand_in_for_##name() __asm__(#name); \
    int stand_in_for_##name() {               \
        return result;                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

RETURNS(CUDA_SUCCESS, cuPointerSetAttribute)

RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuGetProcAddress_v2)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolDestroy)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolExportPointer)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolExportToShareableHandle)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolImportFromShareableHandle)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolImportPointer)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemPoolSetAccess)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuMemRangeGetAttribute)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuStreamAddCallback)

const char* nvml_error_string() __asm__("nvmlErrorString");
const char* nvml_error_string() {
    return "not simulated";
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
    return cuGetErrorName(error, pStr);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*dev*/) {
    *bytes = sim::kDeviceBytes;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long* ctxId) {
    const CUresult result = ctx != nullptr ? CUDA_SUCCESS : cuCtxGetCurrent(&ctx);
    *ctxId = reinterpret_cast<unsigned long long>(ctx);
    return result;
}

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
    return cuStreamCreateWithPriority(phStream, Flags, 0);
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr ptr) {
    return cuPointerGetAttributes(1, &attribute, &data, ptr);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's signature
CUresult cuMemGetAddressRange(CUdeviceptr* pbase, size_t* psize, CUdeviceptr dptr) {
    std::array names{CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    std::array<void*, 2> values{pbase, psize};
    return cuPointerGetAttributes(2, names.data(), values.data(), dptr);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* prop,
                                                CUmemGenericAllocationHandle /*handle*/) {
    *prop = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream /*hStream*/) {
    return cuMemcpy(dstDevice, srcDevice, ByteCount);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
    return cuMemcpy(dstDevice, reinterpret_cast<CUdeviceptr>(srcHost), ByteCount);
}
