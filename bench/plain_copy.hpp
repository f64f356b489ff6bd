// The kernel that one writes by hand: a thread for each word, and 32-bit index arithmetic.
#pragma once

#include <cstdint>

#include "bench/kernel_code.hpp"

namespace bench {

// Blocks on a grid of rows and planes, or at the rows that a list names. All in words.
struct Field {
    std::uint32_t end;  // of its words in the packed buffer
    std::uint32_t block;
    std::uint32_t rows;
    std::uint32_t row_stride;
    std::uint32_t plane_stride;
    std::int64_t offset;  // wide enough to reach another allocation
    std::int64_t list;    // the address of 32-bit row numbers, or 0
};

inline constexpr int kMostFields = 9;

// With no fields, a packed buffer.
struct Pattern {
    std::int64_t base;
    std::uint32_t count;
    Field fields[kMostFields];  // NOLINT(modernize-avoid-c-arrays): std::array is not device code
};

struct PlainCopy {
    Pattern from;
    Pattern to;
    std::uint32_t words;
    std::uint32_t word;
};

struct alignas(16) Word16 {
    std::uint64_t low;
    std::uint64_t high;
};

template <class Memory>
BENCH_KERNEL_CODE std::int64_t place(const Memory& memory, const Pattern& pattern,
                                     std::uint32_t index) {
    if (pattern.count == 0) {
        return index;
    }
    int which = 0;
    while (index >= pattern.fields[which].end) {
        ++which;
    }
    const Field& field = pattern.fields[which];
    index -= which > 0 ? pattern.fields[which - 1].end : 0;
    const std::uint32_t block = index / field.block;
    const std::uint32_t row =
        field.list != 0 ? memory.template load<std::uint32_t>(field.list + std::int64_t{block} * 4)
                        : block % field.rows;
    return field.offset +
           (block / field.rows * field.plane_stride + row * field.row_stride + index % field.block);
}

template <class Memory>
BENCH_KERNEL_CODE void copy_word(const Memory& memory, const PlainCopy& copy, std::uint32_t index) {
    if (index >= copy.words) {
        return;
    }
    const std::int64_t from = copy.from.base + place(memory, copy.from, index) * copy.word;
    const std::int64_t to = copy.to.base + place(memory, copy.to, index) * copy.word;
    if (copy.word == 16) {
        memory.store(to, memory.template load<Word16>(from));
    } else if (copy.word == 8) {
        memory.store(to, memory.template load<std::uint64_t>(from));
    } else if (copy.word == 4) {
        memory.store(to, memory.template load<std::uint32_t>(from));
    } else {
        memory.store(to, memory.template load<std::uint8_t>(from));
    }
}

}  // namespace bench
