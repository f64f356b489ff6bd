#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdlib>

#include "test/mpi/fixture.hpp"
#include "test/support/report.hpp"

int main(int argc, char** argv) {
    setenv("UCXVMM_STATS", "1", 1);
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    testing::InitGoogleTest(&argc, argv);
    kit::use_gpu(0);
    const int status = kit::run_tests(kit::rank() == 0, [](bool failed) {
        int anyone = static_cast<int>(failed);
        MPI_Allreduce(MPI_IN_PLACE, &anyone, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        return anyone != 0;
    });
    kit::Pair::free_communicator();
    MPI_Finalize();
    return status;
}
