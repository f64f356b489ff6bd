#pragma once

#include <cstdint>
#include <vector>

#include "cuda/context.hpp"
#include "exec/ticket.hpp"
#include "kernel/job.hpp"

namespace ucxvmm::exec {

// Making writes visible beyond the GPU costs a microsecond, so it is done only where it may matter.
enum class Writes { own_memory, anywhere };

struct ReadyJob {
    kernel::Job job;
    std::uint64_t uploaded = 0;  // as the engine's so-manieth, if it has been
};

// A copy that is ready to run, any number of times.
struct Plan {
    cuda::ContextPtr context;
    Writes writes = Writes::own_memory;
    std::vector<ReadyJob> jobs;
    std::vector<Hold> holds;
};

}  // namespace ucxvmm::exec
