// An MPI program that never calls CUDA. Prints what it finds, for test/shell/programs.sh.
#include <cuda.h>
#include <dlfcn.h>
#include <mpi-ext.h>
#include <mpi.h>

#include <cstdio>

namespace {

bool driver_initialised() {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    int count = 0;
    return driver != nullptr && reinterpret_cast<decltype(&cuDeviceGetCount)>(
                                    dlsym(driver, "cuDeviceGetCount"))(&count) == CUDA_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc > 1) {  // asked before MPI_Init
        std::printf("macro=%d early=%d\n", MPIX_CUDA_AWARE_SUPPORT, MPIX_Query_cuda_support());
    }
    MPI_Init(&argc, &argv);
    int rank = 0;
    int sum = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    const bool initialised = driver_initialised();
    const int supported = MPIX_Query_cuda_support();
    if (rank == 0) {
        std::printf("sum=%d initialised=%d supported=%d\n", sum, static_cast<int>(initialised),
                    supported);
    }
    MPI_Finalize();
    return 0;
}
