// Graphs of one kernel, and stream capture only as far as other calls can spoil one: it records no
// work.
#pragma once

#include <functional>
#include <string_view>

#include "test/sim/address_space.hpp"

struct CUgraph_st {
    std::function<void(const sim::KernelMemory&)> kernel;
};

struct CUgraphExec_st : CUgraph_st {};

namespace sim {

// If the call is not allowed beside a capture that is under way, spoils that and throws.
void check_against_captures(std::string_view call);

}  // namespace sim
