// The calls of the CUDA runtime that MPICH's tests and the Jacobi example make, on top of the
// driver's interface. It is preloaded over the real runtime, which cannot work on the simulated
// driver.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <map>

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

struct Kernel {
    const void* fat_binary;
    const char* name;
    CUfunction loaded = nullptr;
};

// By the address of their stubs on the host.
std::map<const void*, Kernel>& kernels() {
    static std::map<const void*, Kernel> all;
    return all;
}

struct Configuration {
    dim3 grid;
    dim3 block;
    size_t shared_bytes = 0;
    cudaStream_t stream = nullptr;
};

thread_local Configuration next_launch;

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

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
    return must(cuMemcpyAsync(address_of(dst), address_of(src), count, stream), __func__);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
    need_context();
    return must(cuStreamCreateWithPriority(pStream, flags, 0), __func__);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return must(cuStreamSynchronize(stream), __func__);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return must(cuStreamDestroy(stream), __func__);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return must(cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode)), __func__);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
    return must(cuStreamEndCapture(stream, pGraph), __func__);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    return must(cuGraphInstantiateWithFlags(pGraphExec, graph, flags), __func__);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return must(cuGraphLaunch(graphExec, stream), __func__);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return must(cuGraphExecDestroy(graphExec), __func__);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return must(cuGraphDestroy(graph), __func__);
}

// Like the runtime, loads a kernel at its first launch.
cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
    Kernel& kernel = kernels().at(func);
    if (CUmodule module = nullptr; kernel.loaded == nullptr) {
        must(cuModuleLoadData(&module, kernel.fat_binary), __func__);
        must(cuModuleGetFunction(&kernel.loaded, module, kernel.name), __func__);
    }
    return must(
        cuLaunchKernel(kernel.loaded, gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y,
                       blockDim.z, static_cast<unsigned>(sharedMem), stream, args, nullptr),
        __func__);
}

// What nvcc's own code calls. A module's handle is the wrapper of its fat binary, whose second word
// points to that.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
    return static_cast<void**>(wrapper);
}
void __cudaRegisterFatBinaryEnd(void** /*module*/) {}
void __cudaUnregisterFatBinary(void** /*module*/) {}

void __cudaRegisterFunction(void** module, const char* stub, const char* name) {
    kernels()[stub] = {module[1], name};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
    next_launch = {grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
    *grid = next_launch.grid;
    *block = next_launch.block;
    *shared_bytes = next_launch.shared_bytes;
    *stream = next_launch.stream;
    return cudaSuccess;
}

// From CUDA 13 on, these two stand for cudaLaunchKernel.
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
    *kernel = stub;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}
}
// NOLINTEND(bugprone-reserved-identifier)
