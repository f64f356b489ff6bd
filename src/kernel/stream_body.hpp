// The work of one block of a kernel on the program's stream. `Team` is the block: each() runs a
// function on all its threads, and then they meet.
//
// A wait depends only on the peer's start, never on its wait, so requests may be completed in any
// order. An end is then at most one start ahead of the other, which is why two banks are enough.
// test/model/flags.pml checks both.
#pragma once

#include "kernel/reduce_body.hpp"
#include "kernel/stream_job.hpp"

namespace ucxvmm::kernel {

template <class T, class Memory>
UCXVMM_KERNEL_CODE T entry_at(const Memory& memory, std::int64_t table, std::uint32_t index) {
    return memory.template load<T>(table + index * std::int64_t{sizeof(T)});
}

template <class Memory>
UCXVMM_KERNEL_CODE std::uint64_t count_at(const Memory& memory, std::int64_t counter,
                                          std::uint64_t otherwise) {
    return counter != 0 ? memory.template load<std::uint64_t>(counter) : otherwise;
}

template <class Team>
UCXVMM_KERNEL_CODE void await(const Team& team, const Frame& frame, std::int64_t flag,
                              std::uint64_t value, Awaited awaited) {
    constexpr std::uint32_t kLooksPerClockReading = 1024;
    std::uint64_t since = 0;
    bool reported = false;
    for (std::uint32_t looks = 1; team.acquire(flag) - value > 1; ++looks) {
        if (looks % kLooksPerClockReading != 0) {
            continue;
        }
        const std::uint64_t now = team.now();
        since = since == 0 || now < since ? now : since;
        if (now - since > frame.timeout) {
            team.fault();
        }
        if (now - since > frame.patience && !reported) {
            reported = true;
            team.release(frame.board + std::int64_t{sizeof(Board::finished)}, awaited.word());
        }
    }
}

template <class Team>
UCXVMM_KERNEL_CODE void run_share(const Team& team, const StreamStep& step, std::uint64_t ahead) {
    if (team.block() >= step.share_count) {
        return;
    }
    const auto share = entry_at<Share>(team.memory(), step.shares, team.block());
    const std::uint64_t bank = (count_at(team.memory(), share.counter, 0) + ahead) % 2;
    team.each([&](std::uint32_t thread) {
        const Job& job =
            team.memory().job(share.jobs + static_cast<std::int64_t>(bank * sizeof(Job)));
        run_job(team.memory(), job, {share.index, share.count}, thread);
    });
}

// For the last block.
template <class Team>
UCXVMM_KERNEL_CODE void report_end(const Team& team, const Frame& frame) {
    if (frame.serial != 0) {
        team.each([&](std::uint32_t thread) {
            if (thread == 0) {
                team.release(frame.board, frame.serial);
            }
        });
    }
}

template <class Team>
UCXVMM_KERNEL_CODE void run_start(const Team& team, const StreamStep& step) {
    run_share(team, step, 1);
    if (!team.is_last(step.frame.arrivals)) {
        return;
    }
    team.each([&](std::uint32_t thread) {
        for (std::uint32_t i = thread; i < step.flag_count; i += kThreads) {
            const auto flag = entry_at<Flag>(team.memory(), step.flags, i);
            const std::uint64_t count = count_at(team.memory(), flag.counter, 0) + 1;
            if (flag.counter != 0) {
                team.memory().store(flag.counter, count);
            }
            team.release(flag.address, flag.base + count);
        }
    });
    report_end(team, step.frame);
}

template <class Team>
UCXVMM_KERNEL_CODE void run_wait(const Team& team, const StreamStep& step) {
    team.each([&](std::uint32_t thread) {
        for (std::uint32_t i = thread; i < step.flag_count; i += kThreads) {
            const auto flag = entry_at<Flag>(team.memory(), step.flags, i);
            await(team, step.frame, flag.address,
                  flag.base + count_at(team.memory(), flag.counter, 1), flag.awaited);
        }
    });
    run_share(team, step, 0);
    if (step.frame.serial != 0 && team.is_last(step.frame.arrivals)) {
        report_end(team, step.frame);
    }
}

// One piece of an allreduce, in one of its runs.
struct Piece {
    static constexpr std::uint32_t kWord = sizeof(Word16);

    const StreamAllreduce& job;
    std::uint64_t first;  // byte
    std::uint32_t region;
    std::uint64_t count;

    // These are offsets in an inbox.
    [[nodiscard]] UCXVMM_KERNEL_CODE std::int64_t flag(std::uint32_t rank) const {
        return (std::int64_t{region} * job.ranks + rank) * kWord;
    }
    [[nodiscard]] UCXVMM_KERNEL_CODE std::int64_t slot(std::uint32_t rank) const {
        const auto bank = 2 * std::int64_t{region} + static_cast<std::int64_t>(count % 2);
        return std::int64_t{job.regions} * job.ranks * kWord +
               (bank * job.ranks + rank) * job.piece;
    }

    template <class Visit>
    UCXVMM_KERNEL_CODE void each_word(std::uint32_t thread, Visit visit) const {
        for (std::uint32_t at = thread * kWord; at < job.piece && first + at < job.bytes;
             at += kThreads * kWord) {
            const std::uint64_t left = job.bytes - first - at;
            const auto tail = static_cast<std::uint32_t>(left);
            const std::uint32_t whole = tail & (0U - tail);
            visit(at, static_cast<std::int64_t>(first + at),
                  left < kWord ? Span{tail, whole < job.grain ? whole : job.grain}
                               : Span{kWord, job.grain});
        }
    }
};

template <class Team>
UCXVMM_KERNEL_CODE void push_piece(const Team& team, const Piece& piece) {
    const StreamAllreduce& job = piece.job;
    const auto& memory = team.memory();
    team.each([&](std::uint32_t thread) {
        piece.each_word(thread, [&](std::uint32_t at, std::int64_t byte, Span span) {
            const Word16 word = load_span(memory, job.input + byte, span);
            for (std::uint32_t rank = 0; rank < job.ranks; ++rank) {
                memory.store(
                    entry_at<Inbox>(memory, job.inboxes, rank).address + piece.slot(job.rank) + at,
                    word);
            }
        });
    });
    team.each([&](std::uint32_t thread) {
        for (std::uint32_t rank = thread; rank < job.ranks; rank += kThreads) {
            const auto inbox = entry_at<Inbox>(memory, job.inboxes, rank);
            team.release(inbox.address + piece.flag(job.rank), inbox.base + piece.count);
        }
        if (thread == 0) {
            memory.store(job.counters + 8 * std::int64_t{piece.region}, piece.count);
        }
    });
}

// Every rank combines the same operands in the same order, and so gets the same bits.
template <class Team>
UCXVMM_KERNEL_CODE void reduce_piece(const Team& team, const Piece& piece) {
    const StreamAllreduce& job = piece.job;
    const auto& memory = team.memory();
    const auto own = entry_at<Inbox>(memory, job.inboxes, job.rank);
    team.each([&](std::uint32_t thread) {
        for (std::uint32_t rank = thread; rank < job.ranks; rank += kThreads) {
            await(team, job.frame, own.address + piece.flag(rank), own.base + piece.count,
                  {rank + 1, Awaited::kCollective});
        }
    });
    team.each([&](std::uint32_t thread) {
        piece.each_word(thread, [&](std::uint32_t at, std::int64_t byte, Span span) {
            const auto operand = [&](std::uint32_t rank) {
                return memory.template load<Word16>(own.address + piece.slot(rank) + at);
            };
            Word16 result = operand(0);
            for (std::uint32_t rank = 1; rank < job.ranks; ++rank) {
                result = combine(job.how, result, operand(rank));
            }
            store_span(memory, job.output + byte, span, result);
        });
    });
}

// A block waits only for the same block of the other ranks.
template <class Team>
UCXVMM_KERNEL_CODE void run_stream_allreduce(const Team& team, const StreamAllreduce& job) {
    for (std::uint64_t index = team.block(); index * job.piece < job.bytes;
         index += team.blocks()) {
        const auto region = static_cast<std::uint32_t>(index % job.regions);
        const Piece piece{
            job, index * job.piece, region,
            entry_at<std::uint64_t>(team.memory(), job.counters, region) + (job.pushes ? 1 : 0)};
        if (job.pushes) {
            push_piece(team, piece);
        }
        if (job.reduces) {
            reduce_piece(team, piece);
        }
    }
    if (job.frame.serial != 0 && team.is_last(job.frame.arrivals)) {
        report_end(team, job.frame);
    }
}

}  // namespace ucxvmm::kernel
