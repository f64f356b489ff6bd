#include "bench/plain_copy.hpp"

extern "C" __global__ void plain_copy(const __grid_constant__ bench::PlainCopy copy) {
    bench::copy_word(bench::DeviceMemory{}, copy, blockIdx.x * blockDim.x + threadIdx.x);
}
