#include "copy/fold_body.hpp"
#include "copy/kernel_body.hpp"

namespace ucxvmm::copy {
namespace {

struct GlobalMemory {
    __device__ std::uint64_t constant(std::int64_t array, std::uint64_t index) const {
        return __ldg(reinterpret_cast<const std::uint64_t*>(array) + index);
    }

    template <class Word>
    __device__ Word load(std::int64_t address) const {
        const auto* word = reinterpret_cast<const Word*>(address);
        __builtin_assume(__isGlobal(word));
        return *word;
    }

    template <class Word>
    __device__ void store(std::int64_t address, Word value) const {
        auto* word = reinterpret_cast<Word*>(address);
        __builtin_assume(__isGlobal(word));
        *word = value;
    }
};

// One counter is enough, because a module's launches all go to one stream.
__device__ unsigned finished_blocks;

__device__ void signal_when_last(const Signal& signal) {
    __syncthreads();
    if (threadIdx.x != 0) {
        return;
    }
    if (gridDim.x > 1) {
        __threadfence();
        if (atomicInc(&finished_blocks, gridDim.x - 1) != gridDim.x - 1) {
            return;
        }
    }
    if (signal.wrote_host != 0) {
        __threadfence_system();
    } else {
        __threadfence();
    }
    *reinterpret_cast<volatile std::uint64_t*>(signal.flag) = signal.serial;
}

}  // namespace

// A launch costs more the more parameters it has, so a lone job has a kernel of its own.
extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_one(const __grid_constant__ Batch<1> batch) {
    run_batch(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_many(const __grid_constant__ Batch<kBatchJobs> batch) {
    run_batch(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_fold(const __grid_constant__ Fold fold) {
    run_fold(GlobalMemory{}, fold, blockIdx.x, threadIdx.x);
    signal_when_last(fold.signal);
}

}  // namespace ucxvmm::copy
