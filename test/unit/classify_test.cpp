#include "memory/classify.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "layout/canonical.hpp"

namespace ucxvmm::memory {
namespace {

using layout::bytes_at;
using layout::Layout;
using layout::repeat;
using layout::sequence;

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kHost = 4096 * kMiB;  // from here up; below is the GPU's, or nothing

class Classify : public testing::Test {
  protected:
    void add(Kind kind, Range addresses, Range allocation = {}) {
        mappings.push_back({kind, addresses, allocation.empty() ? addresses : allocation});
    }

    Buffer look(const Layout& layout, Range range = {}) {
        const AddressSpace space{[&](std::int64_t address) {
                                     ++queries;
                                     for (const Mapping& mapping : mappings) {
                                         if (mapping.addresses.contains(address)) {
                                             return mapping;
                                         }
                                     }
                                     return Mapping{};
                                 },
                                 [](std::int64_t address) { return address >= kHost; }};
        return classify(layout, range.empty() ? Range{0, layout.size()} : range, space);
    }

    std::string refusal(const Layout& layout) {
        const Status status = attempt([&] { look(layout); });
        EXPECT_EQ(status.code, Code::buffer);
        return status.cause;
    }

    std::vector<Mapping> mappings;
    int queries = 0;
};

TEST_F(Classify, AsksOnceForAMillionBlocksInOneAllocation) {
    add(Kind::device, {2 * kMiB, 66 * kMiB});
    const Buffer buffer = look(repeat(1'000'000, 64, bytes_at(2 * kMiB, 8)));
    EXPECT_EQ(buffer.segments.size(), 1U);
    EXPECT_FALSE(buffer.on_host);
    EXPECT_EQ(queries, 1);
}

TEST_F(Classify, AsksOncePerTwoMebibytesOfHostMemory) {
    const Buffer buffer = look(repeat(1 << 20, 64, bytes_at(kHost, 8)));
    EXPECT_TRUE(buffer.on_host);
    EXPECT_FALSE(buffer.touches_gpu());
    EXPECT_EQ(queries, 32);
}

TEST_F(Classify, FindsADeviceBlockBetweenTwoHostBlocks) {
    add(Kind::device, {kHost + 4 * kMiB + 512, kHost + 4 * kMiB + 1024});
    const Buffer buffer = look(repeat(3, 4 * kMiB, bytes_at(kHost + 512, 16)));
    EXPECT_TRUE(buffer.on_host);
    ASSERT_EQ(buffer.segments.size(), 1U);
    EXPECT_EQ(buffer.segments[0].stream, (Range{16, 32}));
}

TEST_F(Classify, SettlesInterleavedArraysWithoutVisitingEachElement) {
    add(Kind::device, {0 * kMiB + 512, 1000 * kMiB});
    add(Kind::pool, {1000 * kMiB, 2000 * kMiB});
    const Layout particle =
        sequence({bytes_at(512, 8), bytes_at(1000 * kMiB, 4), bytes_at(3000 * kMiB, 8)});
    add(Kind::managed, {3000 * kMiB, 4000 * kMiB});
    EXPECT_EQ(look(repeat(100'000'000, 8, particle)).segments.size(), 3U);
    EXPECT_EQ(queries, 3);
}

TEST_F(Classify, SplitsOneBlockWhereItsHandlesChange) {
    const Range reservation{2 * kMiB, 10 * kMiB};
    add(Kind::vmm_device, {2 * kMiB, 4 * kMiB}, reservation);
    add(Kind::vmm_host, {4 * kMiB, 6 * kMiB}, reservation);
    const Buffer buffer = look(bytes_at(4 * kMiB - 4, 8));
    ASSERT_EQ(buffer.segments.size(), 2U);
    EXPECT_EQ(buffer.segments[1].mapping.kind, Kind::vmm_host);
    EXPECT_FALSE(buffer.on_host);
}

TEST_F(Classify, AHoleMayLieInAGapButNotUnderData) {
    const Range reservation{2 * kMiB, 8 * kMiB};
    add(Kind::vmm_device, {2 * kMiB, 4 * kMiB}, reservation);
    add(Kind::hole, {4 * kMiB, 6 * kMiB}, reservation);
    add(Kind::vmm_device, {6 * kMiB, 8 * kMiB}, reservation);
    EXPECT_EQ(look(repeat(2, 4 * kMiB, bytes_at(2 * kMiB, 100))).segments.size(), 2U);
    EXPECT_NE(refusal(repeat(3, 2 * kMiB, bytes_at(2 * kMiB, 100))).find("0x400000"),
              std::string::npos);
    EXPECT_NE(refusal(bytes_at(3 * kMiB, 4 * kMiB)).find("0x400000"), std::string::npos);
}

TEST_F(Classify, RefusesABufferThatOutrunsItsAllocation) {
    add(Kind::device, {2 * kMiB + 4096, 2 * kMiB + 8192});
    EXPECT_NE(refusal(bytes_at(2 * kMiB + 4096, 4097)).find("0x202000"), std::string::npos);
    EXPECT_NE(refusal(repeat(3, -64, bytes_at(2 * kMiB + 4096 + 64, 8))), "");
}

TEST_F(Classify, LooksOnlyAtTheBytesAskedFor) {
    add(Kind::device, {2 * kMiB, 2 * kMiB + 1024});
    const Buffer buffer = look(repeat(1000, 16, bytes_at(2 * kMiB, 8)), {4, 512});
    ASSERT_EQ(buffer.segments.size(), 1U);
    EXPECT_EQ(buffer.segments[0].stream, (Range{4, 512}));
}

}  // namespace
}  // namespace ucxvmm::memory
