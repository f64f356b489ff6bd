// The work of one thread of a copy.
#pragma once

#include <cstdint>

#include "kernel/job.hpp"
#include "kernel/words.hpp"

namespace ucxvmm::kernel {

UCXVMM_KERNEL_CODE std::uint64_t divide(std::uint64_t n, std::uint64_t magic, std::uint64_t shift) {
#ifdef __CUDACC__
    return __umul64hi(magic, 2 * n) >> shift;
#else
    __extension__ using Wide = unsigned __int128;
    return static_cast<std::uint64_t>((Wide{magic} * Wide{2 * n}) >> 64U) >> shift;
#endif
}

UCXVMM_KERNEL_CODE std::uint32_t divide(std::uint32_t n, std::uint32_t magic, std::uint32_t shift) {
#ifdef __CUDACC__
    return __umulhi(magic, 2 * n) >> shift;
#else
    return static_cast<std::uint32_t>((std::uint64_t{magic} * (n << 1U)) >> 32U) >> shift;
#endif
}

// `Index` holds positions in the packed stream. Offsets are unsigned too: negative ones wrap, and
// the sum comes out right.
template <class Index, class Memory>
UCXVMM_KERNEL_CODE std::uint64_t run_program(const Memory& memory, std::int64_t program,
                                             Index position) {
    const auto place = [&](Index index) {
        return program + static_cast<std::int64_t>(std::uint64_t{index} * 8);
    };
    const auto small = [&](std::int64_t array, int field) {
        return memory.template constant<Index>(array + 8 * field);
    };
    const auto wide = [&](std::int64_t array, int field) {
        return memory.template constant<std::uint64_t>(array + 8 * field);
    };
    std::uint64_t offset = 0;
    Index next = 0;
    do {
        const std::int64_t step = place(next);
        const Index operation = small(step, kOperation);
        const Index data = small(step, kData);
        const Index shift = small(step, kShift);
        if (operation == kListStep) {
            const std::int64_t guide = place(small(step, kGuide) + (position >> shift));
            Index first = small(guide, 0);
            for (Index last = small(guide, 1); first < last;) {
                const Index middle = (first + last + 1) / 2;
                if (small(place(data + middle * kEntryWords), kEntryStart) <= position) {
                    first = middle;
                } else {
                    last = middle - 1;
                }
            }
            const std::int64_t entry = place(data + first * kEntryWords);
            position -= small(entry, kEntryStart);
            offset += wide(entry, kEntryOffset);
            next = small(entry, kEntryChild);
        } else {
            const Index index =
                divide(position, small(step, sizeof(Index) == 4 ? kNarrowMagic : kMagic), shift);
            position -= index * small(step, kChildSize);
            offset += operation == kTableStep ? wide(place(data + index), 0)
                                              : index * wide(step, kStride);
            next = small(step, kChild);
        }
    } while (next != 0);
    return offset + position;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not device code

// Several words go through each step together, so that they wait for memory together. Only the
// first `count` matter, but all must be within the side.
template <class Index, int Words, class Memory>
UCXVMM_KERNEL_CODE void locate(const Memory& memory, const Side& side, const Index (&bytes)[Words],
                               int count, std::int64_t (&addresses)[Words]) {
    const auto each = [](auto step) {
        UCXVMM_UNROLL
        for (int i = 0; i < Words; ++i) {
            step(i);
        }
    };
    Index position[Words];
    Index inner[Words];
    std::uint64_t sum[Words];
    each([&](int i) {
        inner[i] = position[i] = static_cast<Index>(side.position) + bytes[i];
        sum[i] = static_cast<std::uint64_t>(side.origin);
    });
    UCXVMM_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
        if (axis >= side.axes) {
            break;
        }
        each([&](int i) {
            const Index index = divide(position[i], static_cast<Index>(side.axis[axis].magic),
                                       Index{side.shift[axis]});
            sum[i] += index * static_cast<std::uint64_t>(side.axis[axis].weight);
            if (axis == 0 && side.program != 0) {
                inner[i] -= index * static_cast<Index>(side.period);
            }
        });
    }
    if (side.program == 0) {
        each([&](int i) { sum[i] += position[i]; });
    } else if (side.rows) {
        each([&](int i) {
            const Index row =
                divide(inner[i], static_cast<Index>(side.row_magic), Index{side.row_shift});
            sum[i] += inner[i] - row * static_cast<Index>(side.row_size);
            sum[i] += memory.template constant<std::uint64_t>(
                side.program + static_cast<std::int64_t>((kStepWords + std::uint64_t{row}) * 8));
        });
    } else {
        each([&](int i) { sum[i] += i < count ? run_program(memory, side.program, inner[i]) : 0; });
    }
    each([&](int i) { addresses[i] = static_cast<std::int64_t>(sum[i]); });
}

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

// A thread stops at its first use of a load, so no word is joined until all are on their way. A
// skewed job has no windows, so its first source can stand in for those that are not moved.
template <class Memory>
UCXVMM_KERNEL_CODE void move_skewed_words(const Memory& memory, const Moves& moves) {
    Pieces pieces[kWordsInFlight];
    UCXVMM_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
        pieces[i] = load_pieces(memory, moves.to[i] != 0 ? moves.from[i] : moves.from[0]);
    }
    UCXVMM_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
        if (moves.to[i] != 0) {
            store_skewed(memory, moves.to[i], join(pieces[i], moves.from[i]));
        }
    }
}

UCXVMM_KERNEL_CODE void keep_within_windows(const Job& job, Moves& moves) {
    UCXVMM_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
        const bool ours = moves.from[i] >= job.from.low && moves.from[i] < job.from.high &&
                          moves.to[i] >= job.to.low && moves.to[i] < job.to.high;
        moves.to[i] = ours ? moves.to[i] : 0;
    }
}

// One of the blocks of threads that share a job.
struct Block {
    std::uint32_t index;
    std::uint32_t count;
};

UCXVMM_KERNEL_CODE Block block_in(const std::uint32_t* end_block, int job, std::uint32_t block) {
    const std::uint32_t first = job > 0 ? end_block[job - 1] : 0;
    return {block - first, end_block[job] - first};
}

template <class Index, class Memory>
UCXVMM_KERNEL_CODE void run_words(const Memory& memory, const Job& job, Block block,
                                  std::uint32_t thread) {
    const Index stride = Index{block.count} * kThreads * job.word;
    const Index end = static_cast<Index>(job.words) * job.word;
    for (Index byte = (Index{block.index} * kThreads + thread) * job.word; byte < end;
         byte += kWordsInFlight * stride) {
        Index bytes[kWordsInFlight];
        int count = 0;
        UCXVMM_UNROLL
        for (int i = 0; i < kWordsInFlight; ++i) {
            const Index next = byte + static_cast<Index>(i) * stride;
            bytes[i] = next < end ? next : byte;
            count += next < end ? 1 : 0;
        }
        Moves moves;
        locate(memory, job.from, bytes, count, moves.from);
        if (!job.parallel) {
            locate(memory, job.to, bytes, count, moves.to);
        }
        UCXVMM_UNROLL
        for (int i = 0; i < kWordsInFlight; ++i) {
            const std::int64_t from = moves.from[i];
            const std::int64_t to =
                job.parallel ? from + (job.to.origin - job.from.origin) : moves.to[i];
            moves.to[i] = i < count ? to : 0;
        }
        if (job.windowed) {
            keep_within_windows(job, moves);
        }
        if (job.skewed) {
            move_skewed_words(memory, moves);
        } else {
            with_word(job.word, [&]<class Word>() { move_words<Word>(memory, moves); });
        }
    }
}
// NOLINTEND(modernize-avoid-c-arrays)

template <class Memory>
UCXVMM_KERNEL_CODE void run_job(const Memory& memory, const Job& job, Block block,
                                std::uint32_t thread) {
    constexpr std::uint32_t kSectorBytes = 32;
    constexpr std::uint32_t kSectors = kProgramHeadWords * 8 / kSectorBytes;
    const auto warm = [&](const Side& side) {
        if (side.program != 0 && !side.rows && thread < kSectors) {
            memory.prefetch(side.program + thread * kSectorBytes);
        }
    };
    warm(job.from);
    warm(job.to);
    job.narrow ? run_words<std::uint32_t>(memory, job, block, thread)
               : run_words<std::uint64_t>(memory, job, block, thread);
}

template <int Capacity, class Memory>
UCXVMM_KERNEL_CODE void run_batch(const Memory& memory, const Batch<Capacity>& batch,
                                  std::uint32_t block, std::uint32_t thread) {
    int job = 0;
    while (job + 1 < Capacity && block >= batch.end_block[job]) {
        ++job;
    }
    run_job(memory, batch.jobs[job], block_in(batch.end_block, job, block), thread);
}

template <class Memory>
UCXVMM_KERNEL_CODE void run_listed(const Memory& memory, const ListedBatch& batch,
                                   std::uint32_t block, std::uint32_t thread) {
    int index = 0;
    for (int half = kListedJobs / 2; half > 0; half /= 2) {
        index += block >= batch.end_block[index + half - 1] ? half : 0;
    }
    const Job& job = memory.job(batch.jobs + batch.index[index] * std::int64_t{sizeof(Job)});
    run_job(memory, job, block_in(batch.end_block, index, block), thread);
}

}  // namespace ucxvmm::kernel
