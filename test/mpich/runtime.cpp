// The calls of the CUDA runtime that MPICH's tests make, on top of the driver's interface. It is
// preloaded over the real runtime, which cannot work on the simulated driver.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

namespace {

// The tests ignore what these calls return, so an error ends the program where it arises.
cudaError_t must(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) {
        std::fprintf(stderr, "%s: the driver returned error %d\n", call, static_cast<int>(result));
        std::abort();
    }
    return cudaSuccess;
}

// Like the runtime, takes the first device for a thread that has chosen none.
void need_context() {
    CUcontext context = nullptr;
    if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) {
        cudaSetDevice(0);
    }
}

CUdeviceptr address_of(const void* pointer) {
    return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
    must(cuInit(0), __func__);
    return must(cuDeviceGetCount(count), __func__);
}

cudaError_t cudaSetDevice(int device) {
    CUcontext context = nullptr;
    must(cuInit(0), __func__);
    must(cuDevicePrimaryCtxRetain(&context, device), __func__);
    return must(cuCtxSetCurrent(context), __func__);
}

// The runtime gives a null pointer for no bytes and frees one, where the driver refuses both.
cudaError_t cudaMalloc(void** devPtr, size_t size) {
    need_context();
    CUdeviceptr address = 0;
    must(size == 0 ? CUDA_SUCCESS : cuMemAlloc(&address, size), __func__);
    *devPtr = reinterpret_cast<void*>(address);
    return cudaSuccess;
}

cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned flags) {
    need_context();
    CUdeviceptr address = 0;
    must(size == 0 ? CUDA_SUCCESS : cuMemAllocManaged(&address, size, flags), __func__);
    *devPtr = reinterpret_cast<void*>(address);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
    need_context();
    *ptr = nullptr;
    return must(size == 0 ? CUDA_SUCCESS : cuMemHostAlloc(ptr, size, 0), __func__);
}

cudaError_t cudaFree(void* devPtr) {
    need_context();
    return must(devPtr == nullptr ? CUDA_SUCCESS : cuMemFree(address_of(devPtr)), __func__);
}

cudaError_t cudaFreeHost(void* ptr) {
    need_context();
    return must(ptr == nullptr ? CUDA_SUCCESS : cuMemFreeHost(ptr), __func__);
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/) {
    need_context();
    return must(count == 0 ? CUDA_SUCCESS : cuMemcpy(address_of(dst), address_of(src), count),
                __func__);
}
