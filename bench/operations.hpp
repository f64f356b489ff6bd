// The MPI calls other than messages that are timed.
#pragma once

#include <memory>

#include "bench/program.hpp"
#include "bench/timing.hpp"
#include "bench/workloads.hpp"

namespace bench {

// Within each rank. The floor is the plain kernel writing the same bytes.
std::unique_ptr<Work> packing(Workload workload, kit::Kind kind, World world);
std::unique_ptr<Work> unpacking(Workload workload, kit::Kind kind, World world);

// From rank 0 to rank 1, and a fence.
std::unique_ptr<Work> fenced_put(Workload workload, kit::Kind kind, World world);

// The transpose of a distributed matrix of complex doubles.
std::unique_ptr<Work> fft_alltoall(int edge, kit::Kind kind, World world);

// A sum of doubles.
std::unique_ptr<Work> allreduce(int bytes, kit::Kind kind, World world);

}  // namespace bench
