// Stands in for one of MPICH's tests in selftest.sh, and ends in the way that its argument names.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

int main(int argc, char** argv) {
    const std::string_view way = argc > 1 ? argv[1] : "pass";
    const char* libraries = std::getenv("LD_LIBRARY_PATH");
    const bool on_stock = libraries != nullptr &&
                          std::string_view(libraries).find("/stock/") != std::string_view::npos;
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (way == "hang") {
        pause();
    }
    if (rank == 0 && way != "silent") {
        const bool wrong = way == "wrong" || (way == "wrong-here" && !on_stock) ||
                           (way == "needs-repair" && std::getenv("REPAIRED") == nullptr);
        // In one write, or another rank could get between the text and its newline.
        (void)std::fputs(wrong ? " Found 1 errors\n" : " No Errors\n", stdout);
    }
    if (way == "noisy") {
        (void)std::fputs("and a warning\n", stdout);
    }
    MPI_Finalize();
    return way == "status" ? 3 : 0;
}
