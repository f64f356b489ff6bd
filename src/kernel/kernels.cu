#include "kernel/copy_body.hpp"
#include "kernel/global_memory.cuh"
#include "kernel/reduce_body.hpp"

namespace ucxvmm::kernel {
namespace {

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
