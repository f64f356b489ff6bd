#include <cuda/atomic>

#include "kernel/global_memory.cuh"
#include "kernel/stream_body.hpp"

namespace ucxvmm::kernel {
namespace {

// A flag's other end may be another GPU, or the host.
using SystemWord = cuda::atomic_ref<std::uint64_t, cuda::thread_scope_system>;

struct Team {
    __device__ GlobalMemory memory() const { return {}; }
    __device__ std::uint32_t block() const { return blockIdx.x; }
    __device__ std::uint32_t blocks() const { return gridDim.x; }

    template <class Work>
    __device__ void each(Work work) const {
        work(threadIdx.x);
        __syncthreads();
    }

    // The block for which this is true sees all that the others have written.
    __device__ bool is_last(std::int64_t arrivals) const {
        unsigned before = 0;
        if (gridDim.x > 1 && threadIdx.x == 0) {
            asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                         : "=r"(before)
                         : "l"(arrivals), "r"(gridDim.x - 1)
                         : "memory");
        }
        return __syncthreads_or(threadIdx.x == 0 && before == gridDim.x - 1) != 0;
    }

    __device__ std::uint64_t acquire(std::int64_t address) const {
        return SystemWord(*reinterpret_cast<std::uint64_t*>(address))
            .load(cuda::memory_order_acquire);
    }

    __device__ void release(std::int64_t address, std::uint64_t value) const {
        SystemWord(*reinterpret_cast<std::uint64_t*>(address))
            .store(value, cuda::memory_order_release);
    }

    __device__ std::uint64_t now() const {
        std::uint64_t nanoseconds = 0;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
        return nanoseconds;
    }

    __device__ void fault() const { __trap(); }
};

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_stream_start(const __grid_constant__ StreamStep step) {
    run_start(Team{}, step);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_stream_wait(const __grid_constant__ StreamStep step) {
    run_wait(Team{}, step);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    ucxvmm_stream_allreduce(const __grid_constant__ StreamAllreduce job) {
    run_stream_allreduce(Team{}, job);
}

}  // namespace ucxvmm::kernel
