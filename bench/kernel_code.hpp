// A kernel's body reaches memory through a parameter, so that the host can run it too.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define BENCH_KERNEL_CODE __device__ __forceinline__

namespace bench {

struct DeviceMemory {
    template <class Word>
    __device__ Word load(std::int64_t address) const {
        return *reinterpret_cast<const Word*>(address);
    }

    template <class Word>
    __device__ void store(std::int64_t address, Word value) const {
        *reinterpret_cast<Word*>(address) = value;
    }
};

}  // namespace bench
#else
#define BENCH_KERNEL_CODE inline
#endif
