// With the CUDA runtime linked statically, nothing can hook cudaFree. Exits with 0 if a message
// from a new allocation at an old address always has the new bytes.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <vector>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = true;
    for (int round = 1; round <= 6; ++round) {
        const int bytes = (3 + round % 2) << 20;
        std::vector<char> seen(static_cast<std::size_t>(bytes));
        void* buffer = nullptr;
        cudaMalloc(&buffer, seen.size());
        cudaMemset(buffer, rank == 0 ? round : 0, seen.size());
        cudaDeviceSynchronize();
        MPI_Bcast(buffer, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
        cudaMemcpy(seen.data(), buffer, seen.size(), cudaMemcpyDeviceToHost);
        cudaFree(buffer);
        right = right && seen == std::vector(seen.size(), static_cast<char>(round));
    }
    MPI_Finalize();
    return right ? 0 : 1;
}
