// A job whose heap runs out, which would take the MPI tests with it. For test/shell/endings.sh.
#include <mpi.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "test/support/gpu.hpp"
#include "test/support/limit.hpp"

namespace {

using kit::Kind;
using kit::Memory;

// Takes all that malloc will give under a limit which is already reached, while it lives.
class Famine {
  public:
    Famine() {
        for (std::size_t size = 2048; size > 0; size -= 8) {
            while (void* block = std::malloc(size)) {
                *static_cast<void**>(block) = std::exchange(taken_, block);
            }
        }
    }
    Famine(const Famine&) = delete;
    Famine& operator=(const Famine&) = delete;

    ~Famine() {
        while (taken_ != nullptr) {
            std::free(std::exchange(taken_, *static_cast<void**>(taken_)));
        }
    }

  private:
    kit::Limit limit_ = kit::Limit::on_growth(0);
    void* taken_ = nullptr;
};

// The first message goes with memory to spare, so that UCX and the driver have what they need. The
// second has a buffer that is new to the library.
void starved(int rank) {
    constexpr int kSize = 1 << 20;
    const Memory mine(Kind::device, kSize);
    const Memory theirs(Kind::device, kSize);
    for (const int size : {kSize, kSize / 2}) {
        const auto famine = size < kSize ? std::make_unique<Famine>() : nullptr;
        MPI_Sendrecv(mine.data(), size, MPI_BYTE, 1 - rank, 0, theirs.data(), size, MPI_BYTE,
                     1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

}  // namespace

int main() {
    int provided = 0;
    int rank = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    kit::use_gpu(0);
    starved(rank);
    MPI_Finalize();
    return 0;
}
