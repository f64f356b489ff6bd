// The messages between two ranks in one kind of memory.
#pragma once

#include <mpi.h>

#include <optional>

#include "acceptance/summary.hpp"
#include "acceptance/watchdog.hpp"

namespace ucxvmm::check {

struct Trial {
    MPI_Comm comm;  // returns its errors
    int rank;
    int peer;
    kit::Kind kind;
    int long_bytes;  // a multiple of 1,024
    bool timed;
    bool remote = false;
};

struct Finding {
    Outcome outcome;
    Figures figures{};
    bool outgoing = false;  // else it is about what came from the peer
};

// Has the library count its routes and give its reasons. Call it before MPI_Init.
void listen_to_library();

// Both ranks call it. Nothing, if the peer has a failure to report and this rank has none.
std::optional<Finding> check_pair(const Trial& trial, Watchdog& watchdog);

}  // namespace ucxvmm::check
