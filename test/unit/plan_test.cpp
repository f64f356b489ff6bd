#include <gtest/gtest.h>

#include "base/error.hpp"
#include "kernel/copy_body.hpp"
#include "kernel/program.hpp"
#include "kernel/reorder.hpp"
#include "layout/canonical.hpp"

namespace ucxvmm::kernel {
namespace {

using layout::bytes_at;
using layout::Layout;
using layout::repeat;

std::vector<unsigned> words_for(const Layout& from, const Layout& to, std::int64_t bytes) {
    std::vector<PlannedJob> jobs;
    plan({{from}, {to}, bytes}, jobs);
    std::vector<unsigned> words;
    words.reserve(jobs.size());
    for (const PlannedJob& job : jobs) {
        words.push_back(job.job.word);
    }
    return words;
}

TEST(Plan, ATableTooLongForAKernelIsRefused) {
    const Layout table = layout::repeat_at({0, 7, 3, 20, 11}, bytes_at(0, 1));
    EXPECT_FALSE(compile_program(*table.node, kStepWords + 6).empty());
    EXPECT_EQ(attempt([&] { compile_program(*table.node, kStepWords + 4); }).code, Code::type);
}

TEST(Plan, MultiplyingDividesExactly) {
    constexpr std::uint64_t kTop = (std::uint64_t{1} << 63U) - 1;
    for (const std::uint64_t value :
         {1UL, 2UL, 3UL, 7UL, 24UL, 641UL, 4096UL, 4097UL, (1UL << 32U) - 1, (1UL << 32U) + 1,
          (1UL << 60U) - 1, 1UL << 60U}) {
        const Divisor divisor = divisor_for(static_cast<std::int64_t>(value));
        const std::uint64_t last = kTop / value * value;
        for (const std::uint64_t n : {0UL, value - 1, value, value + 1, last - 1, last, kTop}) {
            EXPECT_EQ(divide(n, divisor.magic, divisor.shift), n / value) << n << " / " << value;
        }
    }
}

TEST(Plan, SoItDoesIn32Bits) {
    constexpr std::uint32_t kTop = kNarrowBytes - 1;
    for (const std::uint32_t value : {1U, 2U, 3U, 7U, 24U, 641U, 4097U, (1U << 30U) + 1, kTop}) {
        const Divisor divisor = divisor_for(value);
        const std::uint32_t last = kTop / value * value;
        for (const std::uint32_t n : {0U, value - 1, value, last - 1, last, kTop}) {
            EXPECT_EQ(divide(n, static_cast<std::uint32_t>(divisor.narrow),
                             static_cast<std::uint32_t>(divisor.shift)),
                      n / value)
                << n << " / " << value;
        }
    }
}

TEST(Plan, UsesTheWidestWordThatBothEndsAllow) {
    using Words = std::vector<unsigned>;
    const Layout plain = bytes_at(4096, 1 << 20);
    EXPECT_EQ(words_for(plain, plain, 1 << 16), Words{16});
    EXPECT_EQ(words_for(repeat(4096, 2096, bytes_at(0, 24)), plain, 24 << 12), Words{8});
    EXPECT_EQ(words_for(repeat(4096, 34, bytes_at(0, 16)), plain, 1 << 16), Words{2});
    EXPECT_EQ(words_for(plain.shifted(4), plain, 1 << 16), Words{4});
}

TEST(Plan, LongCopiesHaveWideWordsAtAnyAlignmentAndAJobForEachMember) {
    const Layout plain = bytes_at(4096, 4 << 20);
    EXPECT_EQ(words_for(repeat(4096, 1024, bytes_at(4097, 512)), plain, 2 << 20), std::vector{16U});
    const Layout members = layout::sequence(
        {repeat(1 << 18, 8, bytes_at(0, 4)), repeat(1 << 17, 16, bytes_at(4 << 20, 8))});
    EXPECT_EQ(words_for(members.shifted(4096), plain, 2 << 20), (std::vector{4U, 8U}));
}

TEST(Plan, OddEndsDoNotNarrowTheMiddle) {
    const Layout odd = bytes_at(4097, 1 << 20);
    EXPECT_EQ(words_for(odd, odd, 100'000), (std::vector<unsigned>{1, 16, 1}));
}

Layout columns(std::int64_t edge, std::int64_t element) {
    return repeat(edge, element, repeat(edge, edge * element, bytes_at(0, element)));
}

TEST(Reorder, LikeTransposesCancel) {
    const Layout both = columns(512, 8);
    const auto copies = reorder({{both}, {both}, both.size()});
    ASSERT_EQ(copies.size(), 1U);
    EXPECT_TRUE(copies[0].from.layout.contiguous());
    EXPECT_TRUE(copies[0].to.layout.contiguous());
}

TEST(Reorder, ABlockOfThreadsCoversASquareOfATranspose) {
    const Layout from = columns(512, 4);
    const auto copies = reorder({{from}, {bytes_at(0, from.size())}, from.size()});
    ASSERT_EQ(copies.size(), 1U);
    // Untiled, these 256 words would be spread over 256 rows.
    EXPECT_EQ(layout::slice(copies[0].from.layout, {0, 1024}).span(), (Range{0, 7 * 2048 + 128}));
}

TEST(Reorder, OnlyTheEndsOfLongBlocksAreWrittenOutOfAlignment) {
    const Layout rows = repeat(4096, 4096, bytes_at(0, 2048));
    for (const std::int64_t shift : {1, 4, 15}) {
        const auto copies = reorder({{rows}, {rows.shifted(shift)}, rows.size()});
        ASSERT_EQ(copies.size(), 3U);
        EXPECT_EQ(copies[1].bytes, rows.size() - std::int64_t{4096} * 16);
        EXPECT_EQ(copies[1].to.layout.origin % 16, 0);
    }
    EXPECT_TRUE(reorder({{rows.shifted(1)}, {rows}, rows.size()}).empty());
}

}  // namespace
}  // namespace ucxvmm::kernel
