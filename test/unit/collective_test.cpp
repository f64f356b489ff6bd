// The plans of all ranks, played against each other, at more ranks than a test can start. No send
// completes before its receive is posted.
#include "coll/steps.hpp"

#include <cstring>
#include <numeric>

#include "test/support/checks.hpp"

namespace ucxvmm::coll {
namespace {

using kit::Bytes;

struct Rank {
    Bytes input;
    Bytes output;
    Call call;
    Plan plan;
    Bytes scratch;
    std::size_t next = 0;
    std::vector<Step> posted;

    std::uint8_t* at(Slice slice) {
        const bool in =
            (slice.area == Area::input || slice.area == Area::input_block) && !call.in_place;
        Bytes& area = slice.area == Area::scratch ? scratch : in ? input : output;
        const std::int64_t first =
            slice.area >= Area::input_block ? slice.at * slice.bytes : slice.at;
        (void)area.at(static_cast<std::size_t>(first + slice.bytes - 1));
        return area.data() + first;
    }

    void compute(const Step& step) {
        std::uint8_t* to = at(step.to);
        std::memmove(to, at(step.from), static_cast<std::size_t>(step.to.bytes));
        for (int part = 0; part < step.parts; ++part) {
            const std::uint8_t* other = at({Area::scratch, part * step.spacing, step.to.bytes});
            std::transform(to, to + step.to.bytes, other, to, std::plus<>());
        }
    }

    bool advance() {
        const std::size_t before = next;
        for (; next < plan.steps.size() &&
               (plan.steps[next].action != Action::wait || posted.empty());
             ++next) {
            const Step& step = plan.steps[next];
            if (step.action == Action::send || step.action == Action::receive) {
                posted.push_back(step);
            } else if (step.action != Action::wait) {
                compute(step);
            }
        }
        EXPECT_LE(posted.size(), 2 * kPeersAtOnce);
        return next != before;
    }
};

bool deliver(Rank& from, Rank& to) {
    const auto first = [](Rank& rank, Action action, int peer) {
        return std::find_if(rank.posted.begin(), rank.posted.end(), [&](const Step& step) {
            return step.action == action && step.peer == peer;
        });
    };
    const auto send = first(from, Action::send, to.call.rank);
    const auto receive = first(to, Action::receive, from.call.rank);
    if (send == from.posted.end() || receive == to.posted.end()) {
        return false;
    }
    EXPECT_EQ(send->from.bytes, receive->to.bytes);
    std::memcpy(to.at(receive->to), from.at(send->from),
                static_cast<std::size_t>(send->from.bytes));
    from.posted.erase(send);
    to.posted.erase(first(to, Action::receive, from.call.rank));
    return true;
}

Bytes data_of(int rank, std::int64_t size) {
    return kit::pattern(static_cast<std::size_t>(size), static_cast<std::uint64_t>(rank));
}

// Each rank's output. Ranks differ in all that they may differ in.
std::vector<Bytes> play(Call call, std::int64_t input_bytes, std::int64_t output_bytes) {
    std::vector<Rank> ranks;
    for (call.rank = 0; call.rank < call.ranks; ++call.rank) {
        call.adjacent = call.rank % 2 == 0;
        call.on_gpu = call.rank % 3 == 0;
        Rank& rank = ranks.emplace_back(Rank{data_of(call.rank, input_bytes),
                                             data_of(call.rank, output_bytes), call, plan(call)});
        rank.scratch.resize(static_cast<std::size_t>(rank.plan.scratch_bytes));
        EXPECT_LE(rank.plan.scratch_bytes, kScratchBytes);
    }
    for (bool moved = true; std::exchange(moved, false);) {
        for (Rank& from : ranks) {
            moved = from.advance() || moved;
            for (Rank& to : ranks) {
                moved = deliver(from, to) || moved;
            }
        }
    }
    std::vector<Bytes> outputs;
    for (Rank& rank : ranks) {
        EXPECT_TRUE(rank.next == rank.plan.steps.size() && rank.posted.empty())
            << "rank " << rank.call.rank << " hangs";
        outputs.push_back(std::move(rank.output));
    }
    return outputs;
}

Bytes part(const Bytes& all, std::int64_t first, std::int64_t size) {
    return {all.begin() + first, all.begin() + first + size};
}

Bytes sum(int ranks, std::int64_t size) {
    Bytes total(static_cast<std::size_t>(size));
    for (int rank = 0; rank < ranks; ++rank) {
        std::transform(total.begin(), total.end(), data_of(rank, size).begin(), total.begin(),
                       std::plus<>());
    }
    return total;
}

constexpr std::array kRanks = {2, 3, 5, 16, 17, 18, 35};

TEST(Plans, Broadcast) {
    for (const int ranks : kRanks) {
        for (const std::int64_t bytes : {9001, 9001 * ranks}) {
            for (const Bytes& output :
                 play({UCXVMM_BROADCAST, 0, ranks, ranks / 2, bytes}, 0, bytes)) {
                EXPECT_TRUE(kit::same_bytes(output, data_of(ranks / 2, bytes)));
            }
        }
    }
}

TEST(Plans, Exchanges) {
    constexpr std::int64_t kBlock = 13;
    for (const int ranks : kRanks) {
        const std::vector<std::int64_t> blocks(static_cast<std::size_t>(ranks), kBlock);
        const std::int64_t all = ranks * kBlock;
        for (const bool in_place : {false, true}) {
            const auto swapped =
                play({UCXVMM_ALLTOALL, 0, ranks, 0, kBlock, blocks.data(), in_place}, all, all);
            const auto gathered =
                play({UCXVMM_ALLGATHER, 0, ranks, 0, kBlock, blocks.data(), in_place}, all, all);
            for (int from = 0; from < ranks; ++from) {
                const Bytes sent = data_of(from, all);
                for (int to = 0; to < ranks; ++to) {
                    EXPECT_EQ(part(swapped.data()[to], from * kBlock, kBlock),
                              part(sent, to * kBlock, kBlock));
                    EXPECT_EQ(part(gathered.data()[to], from * kBlock, kBlock),
                              part(sent, in_place ? from * kBlock : 0, kBlock));
                }
            }
        }
    }
}

TEST(Plans, Reductions) {
    constexpr std::int64_t kBytes = 3001;  // the last ranks of many have no piece
    for (const int ranks : kRanks) {
        const Bytes expected = sum(ranks, kBytes);
        for (const bool in_place : {false, true}) {
            for (const Bytes& output :
                 play({UCXVMM_ALLREDUCE, 0, ranks, 0, kBytes, nullptr, in_place}, kBytes, kBytes)) {
                EXPECT_TRUE(kit::same_bytes(output, expected));
            }
            const auto outputs =
                play({UCXVMM_REDUCE, 0, ranks, 1, kBytes, nullptr, in_place}, kBytes, kBytes);
            EXPECT_TRUE(kit::same_bytes(outputs[1], expected));
            EXPECT_TRUE(kit::same_bytes(outputs[0], data_of(0, kBytes)));
        }
    }
}

TEST(Plans, PairsWithPaddingAreCombinedWholeAndInTheScratch) {
    constexpr std::int64_t kBytes = 12 * 501;
    for (const int ranks : kRanks) {
        const Call call{
            .pattern = UCXVMM_ALLREDUCE, .ranks = ranks, .bytes = kBytes, .padded = true};
        for (const Bytes& output : play(call, kBytes, kBytes)) {
            EXPECT_TRUE(kit::same_bytes(output, sum(ranks, kBytes)));
        }
        for (const Step& step : plan(call).steps) {
            EXPECT_EQ(step.from.at % 12 + step.from.bytes % 12 + step.to.at % 12, 0);
            EXPECT_TRUE(step.action != Action::reduce ||
                        (step.from.area == Area::scratch && step.to.area == Area::scratch));
        }
    }
}

TEST(Plans, AReduceScatterInPlaceInSeveralPasses) {
    std::vector<std::int64_t> shares(18, 5);
    shares[1] = kScratchBytes / 16;
    const std::int64_t all = std::reduce(shares.begin(), shares.end());
    const auto outputs = play({UCXVMM_REDUCE_SCATTER, 0, 18, 0, all, shares.data(), true}, 0, all);
    const Bytes expected = sum(18, all);
    std::int64_t first = 0;
    for (std::size_t rank = 0; rank < shares.size(); first += shares[rank++]) {
        EXPECT_TRUE(kit::same_bytes(part(outputs[rank], 0, shares[rank]),
                                    part(expected, first, shares[rank])));
    }
}

void expect_scans(Call call) {
    for (const bool exclusive : {false, true}) {
        call.pattern = exclusive ? UCXVMM_EXSCAN : UCXVMM_SCAN;
        const auto outputs = play(call, call.in_place ? 0 : call.bytes, call.bytes);
        for (int rank = 0; rank < call.ranks; ++rank) {
            const int over = exclusive ? std::max(rank, 1) : rank + 1;
            EXPECT_TRUE(kit::same_bytes(outputs.data()[rank], sum(over, call.bytes)))
                << "rank " << rank << " of " << call.ranks << ", exclusive " << exclusive;
        }
    }
}

TEST(Plans, Scans) {
    for (const int ranks : kRanks) {
        for (const bool in_place : {false, true}) {
            for (const bool padded : {false, true}) {
                expect_scans({.ranks = ranks, .bytes = 36, .in_place = in_place, .padded = padded});
            }
        }
    }
}

TEST(Plans, AScanInSeveralPasses) {
    expect_scans({.ranks = 3, .bytes = kScratchBytes / 2 + 8, .in_place = true, .padded = true});
}

TEST(Plans, OnlyForPiecesTooLongToGoEagerly) {
    EXPECT_FALSE(pays(UCXVMM_ALLREDUCE, 4, 4 * 8192));
    EXPECT_TRUE(pays(UCXVMM_ALLREDUCE, 4, 4 * 8193));
    EXPECT_FALSE(pays(UCXVMM_ALLREDUCE, 1, 1 << 20));
    EXPECT_FALSE(pays(UCXVMM_SCAN, 100, 8192));
    EXPECT_TRUE(pays(UCXVMM_EXSCAN, 100, 8193));
    EXPECT_TRUE(pays(UCXVMM_BROADCAST, 16, 8193));
    EXPECT_FALSE(pays(UCXVMM_BROADCAST, 17, 8193));
}

}  // namespace
}  // namespace ucxvmm::coll
