#include "cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/error.hpp"

namespace ucxvmm::cuda {
namespace {

template <class... Arguments>
void resolve(void* library, const char* name, CUresult (*&call)(Arguments...)) {
    void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
    if (symbol != nullptr) {
        call = reinterpret_cast<CUresult (*)(Arguments...)>(symbol);
    } else {
        call = [](Arguments... /*unused*/) { return CUDA_ERROR_NOT_SUPPORTED; };
    }
}

// The second step lets cuda.h turn a name into that of its current version.
#define UCXVMM_QUOTE(name) #name
#define UCXVMM_RESOLVE_CALL(name) resolve(library, UCXVMM_QUOTE(name), loaded.name);

Driver load() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    Driver loaded{};
    UCXVMM_DRIVER_CALLS(UCXVMM_RESOLVE_CALL)
    loaded.present = library != nullptr;
    return loaded;
}

// Every host message asks in_use(), so after its first call that goes straight to the driver.
CUresult count_devices_first(int* count);
constinit std::atomic<CUresult (*)(int*)> count_devices = count_devices_first;

CUresult count_devices_first(int* count) {
    count_devices = driver().cuDeviceGetCount;
    return driver().cuDeviceGetCount(count);
}

}  // namespace

const Driver& driver() {
    static const Driver loaded = load();
    return loaded;
}

bool in_use() {
    static std::atomic<bool> seen;
    if (seen.load(std::memory_order_relaxed)) {
        return true;
    }
    int count = 0;
    if (count_devices.load(std::memory_order_acquire)(&count) != CUDA_SUCCESS) {
        return false;
    }
    seen.store(true, std::memory_order_relaxed);
    return true;
}

int device_count() {
    int count = 0;
    const bool found =
        driver().cuInit(0) == CUDA_SUCCESS && driver().cuDeviceGetCount(&count) == CUDA_SUCCESS;
    return found ? count : 0;
}

CUuuid uuid_of(CUdevice device) {
    CUuuid uuid{};
    UCXVMM_CUDA(cuDeviceGetUuid, &uuid, device);
    return uuid;
}

void check(CUresult result, const char* call) {
    if (result == CUDA_SUCCESS) {
        return;
    }
    const char* name = nullptr;
    if (driver().cuGetErrorName(result, &name) != CUDA_SUCCESS) {
        name = "an unknown error";
    }
    throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? Code::memory : Code::cuda, call,
                " failed with ", name);
}

}  // namespace ucxvmm::cuda
