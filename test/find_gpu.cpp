// Prints the name of the first GPU, or fails if there is none.
#include <cuda.h>

#include <array>
#include <cstdio>

int main() {
    std::array<char, 256> name{};
    if (cuInit(0) != CUDA_SUCCESS || cuDeviceGetName(name.data(), name.size(), 0) != CUDA_SUCCESS) {
        return 1;
    }
    std::puts(name.data());
    return 0;
}
