// What the modes that queue MPI on the solver's stream share. Only ucxvmm has them.
#pragma once

#include "bench/solver/flags.hpp"

namespace bench {

// A copy of a communicator, on the solver's stream.
class StreamComm {
  public:
    explicit StreamComm(MPI_Comm parent);
    StreamComm(const StreamComm&) = delete;
    StreamComm& operator=(const StreamComm&) = delete;
    ~StreamComm() { MPI_Comm_free(&comm_); }

    [[nodiscard]] MPI_Comm get() const { return comm_; }

  private:
    MPI_Comm comm_ = MPI_COMM_NULL;
};

bool mpi_has_streams();
void queue_start_and_wait(int count, MPI_Request* requests);
void queue_sum(const void* terms, void* sums, int count, MPI_Comm comm);

// None in another MPI.
template <class Queued, class... Arguments>
std::unique_ptr<Solver> queued(bool graph, const Arguments&... arguments) {
    if (!mpi_has_streams()) {
        return nullptr;
    }
    std::unique_ptr<Solver> solver = std::make_unique<Queued>(arguments...);
    if (graph) {
        return replayed(std::move(solver));
    }
    return solver;
}

}  // namespace bench
