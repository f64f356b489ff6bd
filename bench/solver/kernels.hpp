// The kernels of bench/steps. Each takes one of these structs, and all cells are 8 bytes.
#pragma once

#include <cstdint>

#include "bench/kernel_code.hpp"

namespace bench {

inline constexpr std::uint32_t kBlockThreads = 256;
inline constexpr std::uint32_t kDirections = 26;
inline constexpr std::uint32_t kMostFlagRanks = 64;

// Cubes with a halo of `radius`, one after another.
struct Cubes {
    std::uint32_t cells;  // along an edge, without the halo
    std::uint32_t radius;
    std::uint32_t fields;
    std::uint32_t edge;
    std::uint32_t volume;  // of a field
};

// A cell and the eight corners at `radius` from it, which between them read all of the halo. The
// weights add up to an odd number, so that a wrong cell does not fade away modulo 2^64.
struct Stencil {
    static constexpr const char* kName = "solver_stencil";
    Cubes cubes;
    std::int64_t from;
    std::int64_t to;

    template <class Memory>
    BENCH_KERNEL_CODE void run(const Memory& memory, std::uint32_t block,
                               std::uint32_t thread) const {
        const auto [cells, radius, fields, edge, volume] = cubes;
        const std::uint32_t index = block * kBlockThreads + thread;
        const std::uint32_t row = index / cells;
        const std::uint32_t plane = row / cells;
        if (plane >= cells * fields) {
            return;
        }
        const std::uint32_t lowest =
            plane / cells * volume + (plane % cells * edge + row % cells) * edge + index % cells;
        const std::int64_t centre = lowest + radius * ((edge + 1) * edge + 1);
        auto sum = memory.template load<std::uint64_t>(from + centre * 8);
        for (std::uint32_t corner = 0; corner < 8; ++corner) {
            const std::int64_t cell =
                lowest + 2 * radius * ((corner / 4 * edge + corner / 2 % 2) * edge + corner % 2);
            sum = 3 * sum + memory.template load<std::uint64_t>(from + cell * 8);
        }
        memory.store(to + centre * 8, sum);
    }
};

// What goes in one direction, from all fields. In cells.
struct Region {
    std::uint32_t first_block;
    std::uint32_t packed;  // where it starts in a packed buffer
    std::uint32_t sent;    // its first cell in the sender's field
    std::uint32_t received;
    std::uint32_t columns;
    std::uint32_t rows;
    std::uint32_t planes;
};

// All regions in one launch, each side being a grid or a packed buffer. A block keeps to a region.
struct RegionCopy {
    static constexpr const char* kName = "solver_regions";
    Cubes cubes;
    std::uint32_t blocks;
    bool from_packed;
    bool to_packed;
    std::int64_t from;
    std::int64_t to;
    Region regions[kDirections];  // NOLINT(modernize-avoid-c-arrays): std::array is not device code

    template <class Memory>
    BENCH_KERNEL_CODE void run(const Memory& memory, std::uint32_t block,
                               std::uint32_t thread) const {
        std::uint32_t which = 0;
        for (std::uint32_t leap = 16; leap > 0; leap /= 2) {
            if (which + leap < kDirections && regions[which + leap].first_block <= block) {
                which += leap;
            }
        }
        const Region& region = regions[which];
        const std::uint32_t index = (block - region.first_block) * kBlockThreads + thread;
        const std::uint32_t row = index / region.columns;
        const std::uint32_t plane = row / region.rows;
        const std::uint32_t field = plane / region.planes;
        if (field >= cubes.fields) {
            return;
        }
        const std::uint32_t spread =
            field * cubes.volume +
            (plane % region.planes * cubes.edge + row % region.rows) * cubes.edge +
            index % region.columns;
        const std::int64_t source = from_packed ? region.packed + index : region.sent + spread;
        const std::int64_t target = to_packed ? region.packed + index : region.received + spread;
        memory.store(to + target * 8, memory.template load<std::uint64_t>(from + source * 8));
    }
};

// A rank's term of the next sum. It is a whole number below 2^24, so any order of adding is exact.
BENCH_KERNEL_CODE double next_term(double sum, std::uint32_t rank, std::uint32_t index) {
    const auto last = static_cast<std::uint32_t>(static_cast<std::int64_t>(sum));
    const std::uint32_t mixed = (last + index + (rank + 1) * 0x85ebca6bU) * 0x9e3779b1U;
    return (mixed ^ (mixed >> 15U)) & 0xffffffU;
}

struct Terms {
    static constexpr const char* kName = "solver_terms";
    std::uint32_t words;
    std::uint32_t rank;
    std::int64_t sums;
    std::int64_t terms;

    template <class Memory>
    BENCH_KERNEL_CODE void run(const Memory& memory, std::uint32_t block,
                               std::uint32_t thread) const {
        if (const std::uint32_t index = block * kBlockThreads + thread; index < words) {
            const std::int64_t offset = std::int64_t{index} * 8;
            memory.store(terms + offset,
                         next_term(memory.template load<double>(sums + offset), rank, index));
        }
    }
};

// The next two wait for other ranks' kernels, so only a GPU runs them. A step's mark is its number
// in the round, from 1, which lets a graph replay it. Odd and even steps have their own slots, as
// a rank may be a step ahead.

struct HaloFlags {
    std::uint32_t finished_blocks;
    std::uint32_t marks[2];  // NOLINT(modernize-avoid-c-arrays)
};

struct HaloPush {
    static constexpr const char* kName = "solver_push_halo";
    RegionCopy copy;
    HaloFlags* ours;
    HaloFlags* theirs;
    std::uint32_t* gave_up;
    std::uint32_t mark;
};

struct SumPush {
    static constexpr const char* kName = "solver_push_sum";
    Terms arrays;
    std::uint32_t ranks;
    std::uint32_t mark;
    std::uint32_t* gave_up;
    // Each rank's: a mark and a term in one word, by slot, sender and index.
    std::uint64_t* inboxes[kMostFlagRanks];  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace bench
