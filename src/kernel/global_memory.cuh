// Memory as the kernels' bodies reach it on a GPU.
#pragma once

#include "kernel/job.hpp"

namespace ucxvmm::kernel {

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

}  // namespace ucxvmm::kernel
