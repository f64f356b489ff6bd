#include "exec/module.hpp"

#include "cuda/driver.hpp"

namespace ucxvmm::exec {

// A peer may be waiting, so our kernels go ahead of the program's wherever the GPU can choose.
Module::Module(cuda::ContextPtr context, const void* fat_binary) : Module(std::move(context)) {
    const cuda::Current current(context_->handle());
    int lowest = 0;
    int highest = 0;
    UCXVMM_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest);
    UCXVMM_CUDA(cuStreamCreateWithPriority, &stream_, CU_STREAM_NON_BLOCKING, highest);
    UCXVMM_CUDA(cuModuleLoadData, &module_, fat_binary);
}

Module::~Module() {
    context_->release_later(0, [stream = stream_, module = module_] {
        if (stream != nullptr) {
            cuda::driver().cuStreamDestroy(stream);
        }
        if (module != nullptr) {
            cuda::driver().cuModuleUnload(module);
        }
    });
}

CUfunction Module::function(const char* name) const {
    const cuda::Current current(context_->handle());
    CUfunction found = nullptr;
    UCXVMM_CUDA(cuModuleGetFunction, &found, module_, name);
    return found;
}

}  // namespace ucxvmm::exec
