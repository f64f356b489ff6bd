// The rounds and the report of ucxvmm-check.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "acceptance/report.hpp"
#include "acceptance/rounds.hpp"

namespace ucxvmm::check {
namespace {

using kit::Kind;

std::vector<std::string> hosts_of(std::size_t ranks, std::size_t on_a_node) {
    std::vector<std::string> hosts;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
        hosts.push_back("node" + std::to_string(rank / on_a_node));
    }
    return hosts;
}

// Four to a node, and two to a GPU.
std::vector<Rank> ranks_of(std::size_t count) {
    std::vector<Rank> ranks;
    for (const std::string& host : hosts_of(count, 4)) {
        ranks.push_back({host, "GPU", std::to_string(ranks.size() / 2)});
    }
    return ranks;
}

std::string text_of(const std::vector<Rank>& ranks, const Summary& summary) {
    std::ostringstream out;
    print_report(out, ranks, summary, {});
    return out.str();
}

void expect_each_pair_once(const std::vector<std::string>& hosts) {
    std::vector<std::vector<int>> all;
    for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
        all.push_back(partners_of(static_cast<int>(rank), hosts));
    }
    for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
        ASSERT_EQ(all[rank].size(), all[0].size());
        std::set<int> met = {static_cast<int>(rank)};
        for (std::size_t round = 0; round < all[rank].size(); ++round) {
            if (const int peer = all[rank][round]; peer != kIdle) {
                EXPECT_EQ(all.at(static_cast<std::size_t>(peer)).at(round), rank);
                EXPECT_TRUE(met.insert(peer).second);
            }
        }
        EXPECT_EQ(met.size(), hosts.size());
    }
}

TEST(CheckRounds, BringEachPairTogetherOnce) {
    for (std::size_t ranks = 2; ranks < 14; ++ranks) {
        for (std::size_t on_a_node = 1; on_a_node <= ranks; ++on_a_node) {
            expect_each_pair_once(hosts_of(ranks, on_a_node));
        }
    }
    expect_each_pair_once({"a", "b", "c", "a", "b", "a", "a"});
}

TEST(CheckRounds, BeginWithBothNearAndFarPairs) {
    const auto partners = partners_of(5, hosts_of(1000, 4));
    EXPECT_EQ(partners[0] / 4, 1);
    EXPECT_GT(partners[1] / 4, 1);
}

TEST(CheckReport, StaysShortAtAThousandRanks) {
    const Outcome direct{"direct"};
    const Outcome in_place{"zero-copy"};
    const Outcome staged{"pipeline", "the NIC takes no dmabufs"};
    const Outcome wrong{.failure = "wrong bytes"};
    const std::vector<Rank> ranks = ranks_of(1000);
    std::vector<Result> results;
    for (int from = 0; from < 1000; ++from) {
        for (int to = from + 1; to < 1000; ++to) {
            Result result{from, to, Kind::device, {10, 20, 5}, &in_place};
            if (from / 4 == to / 4) {
                result.outcome = &direct;
            } else if (to == 999) {
                result.outcome = &wrong;
            } else if (from == 40) {
                result.outcome = &staged;
            } else if (from == 80) {
                result.figures[kBandwidth] = to == 500 ? 1 : 8;
            }
            results.push_back(result);
        }
    }
    const Summary summary = summarise(ranks, results);
    EXPECT_EQ(summary.pairs, 499500);
    EXPECT_EQ(summary.failures.size(), 996);
    EXPECT_EQ(summary.stragglers.size(), 915);
    ASSERT_EQ(summary.groups.size(), 4);
    EXPECT_EQ(summary.groups[0].count, 500);
    EXPECT_EQ(summary.groups[1].count, 1000);

    const std::string text = text_of(ranks, summary);
    EXPECT_LT(std::ranges::count(text, '\n'), 25) << text;
    for (const char* part :
         {"1.00/20/20", "in place of zero-copy: the NIC takes no dmabufs",
          "slow: 5% of the median: rank 80 (node20) to rank 500 (node125), device",
          "failure: rank 0 (node0) to rank 999 (node249), device: wrong bytes",
          "FAILED: 499500 of 499500 pairs tried; failures: 996, warnings: 1, slow: 915"}) {
        EXPECT_NE(text.find(part), std::string::npos) << part << " is not in\n" << text;
    }
    EXPECT_LT(json_report(ranks, summary, {}).dump().size(), 200000);
}

TEST(CheckReport, WarnsOfTimeSlicesAndOfARunThatWasCutShort) {
    const Outcome direct{"direct"};
    const std::vector<Rank> ranks = ranks_of(4);
    const std::string text =
        text_of(ranks, summarise(ranks, {{0, 1, Kind::device, {300, 9, 9}, &direct}}));
    for (const char* part : {"start MPS", "PASSED: 1 of 6 pairs", "The time ran out"}) {
        EXPECT_NE(text.find(part), std::string::npos) << part << " is not in\n" << text;
    }
}

TEST(CheckReport, DoesNotPassIfNothingWasChecked) {
    const Outcome lacking{.cause = "the driver refuses this kind"};
    EXPECT_FALSE(summarise(ranks_of(2), {{0, 1, Kind::pool, {}, &lacking}}).passed());
}

}  // namespace
}  // namespace ucxvmm::check
