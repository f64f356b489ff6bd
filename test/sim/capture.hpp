// Stream capture, and graphs that are a chain of what was captured.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "test/sim/address_space.hpp"

namespace sim {

using Work = std::function<void(const KernelMemory&)>;

// If the call is not allowed beside a capture that is under way, spoils that and throws.
void check_against_captures(std::string_view call);

// Queues work on a stream of the current context, or adds it to the stream's capture.
void submit(const Work& work, CUstream stream);

// Spoils the stream's capture and throws, if it has one.
void require_no_capture(CUstream stream);

}  // namespace sim

struct CUgraph_st {
    std::vector<sim::Work> nodes;
    std::vector<std::shared_ptr<void>> objects;  // an instance and a launch share them
};

struct CUgraphExec_st : CUgraph_st {};
