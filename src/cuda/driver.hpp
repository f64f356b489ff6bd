// The CUDA driver, opened at run time so that one build also runs where there is none.
#pragma once

#include <cuda.h>

#if CUDA_VERSION < 12050
extern "C" CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent);
#endif

#define UCXVMM_DRIVER_CALLS(X)            \
    X(cuCtxGetCurrent)                    \
    X(cuCtxGetDevice)                     \
    X(cuCtxGetStreamPriorityRange)        \
    X(cuCtxPopCurrent)                    \
    X(cuCtxPushCurrent)                   \
    X(cuCtxRecordEvent)                   \
    X(cuDeviceCanAccessPeer)              \
    X(cuDeviceGetAttribute)               \
    X(cuDeviceGetCount)                   \
    X(cuDeviceGetName)                    \
    X(cuDeviceGetP2PAttribute)            \
    X(cuDeviceGetUuid)                    \
    X(cuDevicePrimaryCtxGetState)         \
    X(cuDevicePrimaryCtxRelease)          \
    X(cuDevicePrimaryCtxRetain)           \
    X(cuDriverGetVersion)                 \
    X(cuEventCreate)                      \
    X(cuEventDestroy)                     \
    X(cuEventQuery)                       \
    X(cuGetErrorName)                     \
    X(cuGraphAddKernelNode)               \
    X(cuGraphCreate)                      \
    X(cuGraphDestroy)                     \
    X(cuGraphExecDestroy)                 \
    X(cuGraphInstantiateWithFlags)        \
    X(cuGraphLaunch)                      \
    X(cuGraphRetainUserObject)            \
    X(cuInit)                             \
    X(cuIpcCloseMemHandle)                \
    X(cuIpcGetMemHandle)                  \
    X(cuIpcOpenMemHandle)                 \
    X(cuLaunchKernel)                     \
    X(cuMemAddressFree)                   \
    X(cuMemAddressReserve)                \
    X(cuMemAlloc)                         \
    X(cuMemAllocAsync)                    \
    X(cuMemAllocManaged)                  \
    X(cuMemCreate)                        \
    X(cuMemExportToShareableHandle)       \
    X(cuMemFree)                          \
    X(cuMemGetAccess)                     \
    X(cuMemHostRegister)                  \
    X(cuMemHostUnregister)                \
    X(cuMemImportFromShareableHandle)     \
    X(cuMemMap)                           \
    X(cuMemPoolDestroy)                   \
    X(cuMemPoolExportPointer)             \
    X(cuMemPoolExportToShareableHandle)   \
    X(cuMemPoolImportFromShareableHandle) \
    X(cuMemPoolImportPointer)             \
    X(cuMemPoolSetAccess)                 \
    X(cuMemRelease)                       \
    X(cuMemRetainAllocationHandle)        \
    X(cuMemSetAccess)                     \
    X(cuMemUnmap)                         \
    X(cuMemcpyDtoHAsync)                  \
    X(cuMemcpyHtoDAsync)                  \
    X(cuMemsetD8Async)                    \
    X(cuModuleGetFunction)                \
    X(cuModuleLoadData)                   \
    X(cuModuleUnload)                     \
    X(cuPointerGetAttributes)             \
    X(cuStreamBeginCapture)               \
    X(cuStreamCreateWithPriority)         \
    X(cuStreamDestroy)                    \
    X(cuStreamEndCapture)                 \
    X(cuStreamGetCaptureInfo)             \
    X(cuStreamGetCtx)                     \
    X(cuStreamIsCapturing)                \
    X(cuStreamQuery)                      \
    X(cuStreamSynchronize)                \
    X(cuStreamWaitValue32)                \
    X(cuThreadExchangeStreamCaptureMode)  \
    X(cuUserObjectCreate)                 \
    X(cuUserObjectRelease)

namespace ucxvmm::cuda {

// cuda.h names it from 12.3 on. Such a handle is as long as an IPC handle.
inline constexpr auto kFabricHandle = static_cast<CUmemAllocationHandleType>(8);

// A call that the driver lacks, or every call if there is no driver, returns an error.
struct Driver {
#define UCXVMM_DECLARE_CALL(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
    UCXVMM_DRIVER_CALLS(UCXVMM_DECLARE_CALL)
#undef UCXVMM_DECLARE_CALL
    bool present;
};

const Driver& driver();

// Whether the program has initialised CUDA. Until then none of its memory is a GPU's.
bool in_use();

// Initialises the driver, which creates no context.
int device_count();

CUuuid uuid_of(CUdevice device);

// Throws an error that names the call.
void check(CUresult result, const char* call);

}  // namespace ucxvmm::cuda

#define UCXVMM_CUDA(call, ...) \
    ::ucxvmm::cuda::check(::ucxvmm::cuda::driver().call(__VA_ARGS__), #call)
