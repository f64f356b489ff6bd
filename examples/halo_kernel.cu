#include "examples/halo_stencil.hpp"

extern "C" __global__ void halo_step(const double* from, double* to, Box box) {
    relax(from, to, box, static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x));
}
