#include "bench/plain_copy.hpp"

namespace {

struct Plain {
    template <class Word>
    __device__ Word load(std::int64_t address) const {
        return *reinterpret_cast<const Word*>(address);
    }

    template <class Word>
    __device__ void store(std::int64_t address, Word value) const {
        *reinterpret_cast<Word*>(address) = value;
    }
};

}  // namespace

extern "C" __global__ void plain_copy(const __grid_constant__ bench::PlainCopy copy) {
    bench::copy_word(Plain{}, copy, blockIdx.x * blockDim.x + threadIdx.x);
}
