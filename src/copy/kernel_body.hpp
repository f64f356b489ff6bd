// The work of one thread. It compiles for the host too, where tests run it with their own Memory.
#pragma once

#include <cstdint>

#include "copy/job.hpp"

#ifdef __CUDACC__
#define UCXVMM_KERNEL_CODE __device__ __forceinline__
#define UCXVMM_UNROLL _Pragma("unroll")
#else
#define UCXVMM_KERNEL_CODE inline
#define UCXVMM_UNROLL
#endif

namespace ucxvmm::copy {

struct alignas(16) Word16 {
    std::uint64_t low;
    std::uint64_t high;
};

UCXVMM_KERNEL_CODE std::uint64_t divide(std::uint64_t n, std::uint64_t magic, std::uint64_t shift) {
#ifdef __CUDACC__
    return __umul64hi(magic, 2 * n) >> shift;
#else
    __extension__ using Wide = unsigned __int128;
    return static_cast<std::uint64_t>((Wide{magic} * Wide{2 * n}) >> 64U) >> shift;
#endif
}

// Unsigned throughout: negative offsets wrap, and the sum comes out right.
template <class Memory>
UCXVMM_KERNEL_CODE std::uint64_t run_program(const Memory& memory, std::int64_t program,
                                             std::uint64_t position) {
    const auto word = [&](std::uint64_t index) { return memory.constant(program, index); };
    std::uint64_t offset = 0;
    std::uint64_t step = 0;
    do {
        const std::uint64_t operation = word(step + kOperation);
        const std::uint64_t data = step + kStepWords;
        if (operation == kListStep) {
            const std::uint64_t guide = word(step + kStride) + (position >> word(step + kShift));
            std::uint64_t first = word(guide);
            for (std::uint64_t last = word(guide + 1); first < last;) {
                const std::uint64_t middle = (first + last + 1) / 2;
                if (word(data + middle * kEntryWords + kEntryStart) <= position) {
                    first = middle;
                } else {
                    last = middle - 1;
                }
            }
            const std::uint64_t entry = data + first * kEntryWords;
            position -= word(entry + kEntryStart);
            offset += word(entry + kEntryOffset);
            step = word(entry + kEntryChild);
        } else {
            const std::uint64_t index = divide(position, word(step + kMagic), word(step + kShift));
            position -= index * word(step + kChildSize);
            offset += operation == kTableStep ? word(data + index) : index * word(step + kStride);
            step = word(step + kChild);
        }
    } while (step != 0);
    return offset + position;
}

template <class Memory>
UCXVMM_KERNEL_CODE std::int64_t locate(const Memory& memory, const Side& side, std::uint64_t byte) {
    const std::uint64_t position = side.position + byte;
    auto address = static_cast<std::uint64_t>(side.origin);
    std::uint64_t inner = position;
    UCXVMM_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
        if (axis >= side.axes) {
            break;
        }
        const std::uint64_t index = divide(position, side.magic[axis], side.shift[axis]);
        address += index * static_cast<std::uint64_t>(side.weight[axis]);
        if (axis == 0) {
            inner -= index * side.period;
        }
    }
    address += side.program != 0 ? run_program(memory, side.program, inner) : position;
    return static_cast<std::int64_t>(address);
}

// Calls function<Word>() with the type of that many bytes.
template <class Function>
UCXVMM_KERNEL_CODE void with_word(std::uint32_t bytes, Function function) {
    if (bytes == 16) {
        function.template operator()<Word16>();
    } else if (bytes == 8) {
        function.template operator()<std::uint64_t>();
    } else if (bytes == 4) {
        function.template operator()<std::uint32_t>();
    } else if (bytes == 2) {
        function.template operator()<std::uint16_t>();
    } else {
        function.template operator()<std::uint8_t>();
    }
}

// How many words a thread loads before it stores the first, to keep the memory busy.
inline constexpr int kWordsInFlight = 4;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not device code
struct Moves {
    std::int64_t from[kWordsInFlight];
    std::int64_t to[kWordsInFlight];  // 0 where there is nothing to move
};

template <class Word, class Memory>
UCXVMM_KERNEL_CODE void move_words(const Memory& memory, const Moves& moves) {
    Word words[kWordsInFlight] = {};
    UCXVMM_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
        if (moves.to[i] != 0) {
            words[i] = memory.template load<Word>(moves.from[i]);
        }
    }
    UCXVMM_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
        if (moves.to[i] != 0) {
            memory.store(moves.to[i], words[i]);
        }
    }
}
// NOLINTEND(modernize-avoid-c-arrays)

template <class Memory>
UCXVMM_KERNEL_CODE void run_job(const Memory& memory, const Job& job, std::uint32_t block,
                                std::uint32_t thread) {
    const std::uint64_t threads = std::uint64_t{job.blocks} * kThreads;
    for (std::uint64_t index = std::uint64_t{block} * kThreads + thread; index < job.words;) {
        Moves moves{};
        UCXVMM_UNROLL
        for (int i = 0; i < kWordsInFlight; ++i, index += threads) {
            if (index < job.words) {
                const std::int64_t from = locate(memory, job.from, index * job.word);
                const std::int64_t to = locate(memory, job.to, index * job.word);
                const bool ours = from >= job.from.low && from < job.from.high &&
                                  to >= job.to.low && to < job.to.high;
                moves.from[i] = from;
                moves.to[i] = ours ? to : 0;
            }
        }
        with_word(job.word, [&]<class Word>() { move_words<Word>(memory, moves); });
    }
}

template <int Capacity, class Memory>
UCXVMM_KERNEL_CODE void run_batch(const Memory& memory, const Batch<Capacity>& batch,
                                  std::uint32_t block, std::uint32_t thread) {
    int job = 0;
    while (job + 1 < Capacity && block >= batch.end_block[job]) {
        ++job;
    }
    run_job(memory, batch.jobs[job], block + batch.jobs[job].blocks - batch.end_block[job], thread);
}

}  // namespace ucxvmm::copy
