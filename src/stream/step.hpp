// The start of some requests, or the wait for them, as one launch.
#pragma once

#include <span>
#include <vector>

#include "kernel/jobs.hpp"
#include "stream/stream.hpp"

namespace ucxvmm::stream {

enum class Phase { start, wait };

// Packed bytes. With a counter, runs take turns between two banks.
struct Staging {
    std::int64_t address = 0;
    std::int64_t counter = 0;
    std::int64_t bank_bytes = 0;
};

// What one request adds to a step.
struct Part {
    struct Copy {
        kernel::PlannedJob planned;
        Staging staging;
    };

    std::vector<Copy> copies;
    std::vector<kernel::Flag> flags;
};

class Step : Immovable {
  public:
    // A kernel of more than `waiting_blocks` does not wait, lest it fill the GPU that a peer needs.
    Step(const Stream::Call& call, Phase phase, std::span<const Part* const> parts,
         std::uint32_t waiting_blocks);

    void launch(const Stream::Call& call) const;

  private:
    Phase phase_;
    std::uint32_t waiting_blocks_;
    Block table_;
    kernel::StreamStep parameters_{};
};

}  // namespace ucxvmm::stream
