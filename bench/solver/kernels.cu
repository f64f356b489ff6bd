#include "bench/solver/kernels.hpp"

namespace {

// About two seconds.
constexpr long long kDeadlineCycles = 4'000'000'000;

// Once one wait has given up, all do, so that a round without its peer ends soon.
template <class Condition>
__device__ void wait_until(Condition condition, volatile std::uint32_t* gave_up) {
    const long long start = clock64();
    for (std::uint32_t tries = 1; !condition(); ++tries) {
        if (tries % 256 == 0 && (*gave_up != 0 || clock64() - start > kDeadlineCycles)) {
            *gave_up = 1;
            return;
        }
    }
}

}  // namespace

extern "C" __global__ void solver_stencil(const __grid_constant__ bench::Stencil job) {
    job.run(bench::DeviceMemory{}, blockIdx.x, threadIdx.x);
}

extern "C" __global__ void solver_regions(const __grid_constant__ bench::RegionCopy job) {
    job.run(bench::DeviceMemory{}, blockIdx.x, threadIdx.x);
}

extern "C" __global__ void solver_terms(const __grid_constant__ bench::Terms job) {
    job.run(bench::DeviceMemory{}, blockIdx.x, threadIdx.x);
}

// The peer's mark says both that our halo has come and that the peer has read the halo which our
// next step writes. So one wait serves, and one thread does it while the GPU is free for the peer.
extern "C" __global__ void solver_push_halo(const __grid_constant__ bench::HaloPush job) {
    for (std::uint32_t block = blockIdx.x; block < job.copy.blocks; block += gridDim.x) {
        job.copy.run(bench::DeviceMemory{}, block, threadIdx.x);
    }
    __syncthreads();
    if (threadIdx.x != 0) {
        return;
    }
    __threadfence();
    if (atomicInc(&job.ours->finished_blocks, gridDim.x - 1) == gridDim.x - 1) {
        volatile std::uint32_t* theirs = &job.theirs->marks[job.mark % 2];
        const volatile std::uint32_t* ours = &job.ours->marks[job.mark % 2];
        __threadfence_system();
        *theirs = job.mark;
        wait_until([&] { return *ours == job.mark; }, job.gave_up);
    }
}

// A term and its mark are one word, which needs no fence.
extern "C" __global__ void solver_push_sum(const __grid_constant__ bench::SumPush job) {
    const bench::Terms& arrays = job.arrays;
    const std::uint32_t first = blockIdx.x * blockDim.x + threadIdx.x;
    const std::uint32_t stride = gridDim.x * blockDim.x;
    const auto word = [&](std::uint32_t receiver, std::uint32_t sender,
                          std::uint32_t index) -> volatile std::uint64_t* {
        return job.inboxes[receiver] +
               std::size_t{job.mark % 2 * job.ranks + sender} * arrays.words + index;
    };
    for (std::uint32_t index = first; index < arrays.words; index += stride) {
        const auto term =
            static_cast<std::uint32_t>(reinterpret_cast<double*>(arrays.terms)[index]);
        for (std::uint32_t rank = 0; rank < job.ranks; ++rank) {
            *word(rank, arrays.rank, index) = std::uint64_t{job.mark} << 32U | term;
        }
    }
    for (std::uint32_t index = first; index < arrays.words; index += stride) {
        std::uint32_t sum = 0;
        for (std::uint32_t rank = 0; rank < job.ranks; ++rank) {
            const volatile std::uint64_t* slot = word(arrays.rank, rank, index);
            std::uint64_t seen = 0;
            wait_until([&] { return (seen = *slot) >> 32U == job.mark; }, job.gave_up);
            sum += static_cast<std::uint32_t>(seen);
        }
        reinterpret_cast<double*>(arrays.sums)[index] = sum;
    }
}
