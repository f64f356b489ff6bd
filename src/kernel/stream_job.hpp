// What the kernels on the program's streams are told. All that differs from one run to the next is
// in device memory, so a graph can replay them.
#pragma once

#include <cstdint>

#include "kernel/job.hpp"
#include "kernel/words.hpp"

namespace ucxvmm::kernel {

// What the kernels of one stream tell the host, in pinned memory.
struct Board {
    std::uint64_t finished;  // the serial of the last launch that has ended
    std::uint64_t stalled;   // an Awaited that has been long in coming, or 0
};

// What a wait is for. A rank is one more than MPI's, and 0 if any will do.
struct Awaited {
    static constexpr std::int32_t kAnyTag = -1;
    static constexpr std::int32_t kCollective = -2;
    static constexpr std::uint32_t kSet = 1U << 31U;

    std::uint32_t rank;
    std::int32_t tag;

    [[nodiscard]] UCXVMM_KERNEL_CODE std::uint64_t word() const {
        return std::uint64_t{static_cast<std::uint32_t>(tag)} << 32U | rank | kSet;
    }
    static Awaited from(std::uint64_t word) {
        return {static_cast<std::uint32_t>(word) & ~kSet, static_cast<std::int32_t>(word >> 32U)};
    }
};

// The same in every launch.
struct Frame {
    std::int64_t board;
    std::uint64_t serial;    // 0 in a graph
    std::int64_t arrivals;   // a word that counts the blocks, and is 0 between launches
    std::uint64_t patience;  // nanoseconds until a wait is reported
    std::uint64_t timeout;   // and until it is a fault
};

// A word that holds `base` plus the number of times that one end of a message has been started. The
// other end waits for it. Bases are random, so the word needs no clearing before its first use.
struct Flag {
    std::int64_t address;
    std::uint64_t base;
    std::int64_t counter;  // of our own end's starts; 0 if there is only one
    Awaited awaited;
};

// One block's part of a job. Two versions of the job lie there, one for each bank of the staging.
struct Share {
    std::int64_t jobs;
    std::int64_t counter;
    std::uint32_t index;
    std::uint32_t count;
};

// A start packs and then sets the flags. A wait waits for them and then unpacks.
struct StreamStep {
    Frame frame;
    std::int64_t shares;
    std::int64_t flags;
    std::uint32_t share_count;
    std::uint32_t flag_count;
};

// A rank's staging for an allreduce, and the base of its flags.
struct Inbox {
    std::int64_t address;
    std::uint64_t base;
};

// The data goes in pieces. Each piece has a region of every inbox: a flag for each rank, and two
// banks of a slot for each rank. Pieces take turns if there are more of them than regions.
struct StreamAllreduce {
    Frame frame;
    std::int64_t input;
    std::int64_t output;
    std::uint64_t bytes;
    std::int64_t inboxes;   // by rank
    std::int64_t counters;  // by region
    std::uint32_t piece;    // in bytes
    std::uint32_t regions;
    std::uint32_t rank;
    std::uint32_t ranks;
    std::uint32_t grain;  // how many bytes of the input or output one access can reach
    Arithmetic how;
    bool pushes;
    bool reduces;
};

}  // namespace ucxvmm::kernel
