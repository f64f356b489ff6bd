#include "kernel/copy_body.hpp"
#include "kernel/reduce_body.hpp"

namespace ucxvmm::kernel {
namespace {

struct GlobalMemory {
    // A shorter type reads the low part of a word.
    template <class Word>
    __device__ Word constant(std::int64_t address) const {
        return __ldg(reinterpret_cast<const Word*>(address));
    }

    __device__ void prefetch(std::int64_t address) const {
        asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
    }

    // For all threads of the block together.
    __device__ const Job& job(std::int64_t address) const {
        __shared__ std::uint64_t words[sizeof(Job) / 8];
        if (threadIdx.x < sizeof(Job) / 8) {
            words[threadIdx.x] = constant<std::uint64_t>(address + 8 * threadIdx.x);
        }
        __syncthreads();
        return *reinterpret_cast<const Job*>(words);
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
__device__ std::uint64_t last_serial;

__device__ void signal_when_last(const Signal& signal) {
    __syncthreads();
    if (threadIdx.x != 0) {
        return;
    }
    const std::uint64_t serial = signal.serial != 0 ? signal.serial : last_serial + 1;
    if (gridDim.x > 1) {
        // A full fence here would also empty the cache of the blocks that are still running.
        unsigned before = 0;
        asm volatile("atom.release.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(__cvta_generic_to_global(&finished_blocks)), "r"(gridDim.x - 1)
                     : "memory");
        if (before != gridDim.x - 1) {
            return;
        }
    }
    if (signal.wrote_host != 0) {
        asm volatile("fence.acq_rel.sys;" ::: "memory");
    } else {
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
    }
    *reinterpret_cast<volatile std::uint64_t*>(signal.flag) = serial;
    last_serial = serial;
}

}  // namespace

// A launch costs more the more parameters it has, so there is a kernel for each size of batch.
extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_one(const __grid_constant__ Batch<1> batch) {
    run_batch(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_few(const __grid_constant__ Batch<kFewJobs> batch) {
    run_batch(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_many(const __grid_constant__ Batch<kBatchJobs> batch) {
    run_batch(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_copy_listed(const __grid_constant__ ListedBatch batch) {
    run_listed(GlobalMemory{}, batch, blockIdx.x, threadIdx.x);
    signal_when_last(batch.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_reduce(const __grid_constant__ Reduction reduction) {
    run_reduction(GlobalMemory{}, reduction, blockIdx.x, threadIdx.x);
    signal_when_last(reduction.signal);
}

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    ucxvmm_allreduce(const __grid_constant__ Allreduce job) {
    run_allreduce(GlobalMemory{}, job, blockIdx.x, threadIdx.x);
    signal_when_last(job.signal);
}

}  // namespace ucxvmm::kernel
