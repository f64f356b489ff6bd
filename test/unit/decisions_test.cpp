// Settings, and the choice of route.
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "layout/canonical.hpp"
#include "proto/backoff.hpp"
#include "proto/choice.hpp"

namespace ucxvmm::proto {
namespace {

ParsedSettings parse(const char* entry) {
    const std::array<const char*, 3> environment{"PATH=/bin", entry, nullptr};
    return parse_settings(environment.data());
}

TEST(Settings, AcceptTheUsualSpellings) {
    for (const char* entry :
         {"UCXVMM_STATS=1", "UCXVMM_STATS= Yes ", "UCXVMM_STATS=ON", "UCXVMM_STATS=true"}) {
        EXPECT_TRUE(parse(entry).settings.stats) << entry;
    }
    for (const char* entry :
         {"UCXVMM_SAME_NODE=off", "UCXVMM_SAME_NODE=0", "UCXVMM_SAME_NODE=No\r"}) {
        EXPECT_FALSE(parse(entry).settings.same_node) << entry;
    }
    EXPECT_TRUE(parse("UCXVMM_SAME_NODE=").settings.same_node);
    EXPECT_EQ(parse("UCXVMM_LOG=Info").settings.log, LogLevel::info);
}

TEST(Settings, SizesTakeTheUsualUnits) {
    for (const char* entry :
         {"UCXVMM_PINNED_STAGING=32M", "UCXVMM_PINNED_STAGING=32 MiB", "UCXVMM_PINNED_STAGING=32mb",
          "UCXVMM_PINNED_STAGING=32768K", "UCXVMM_PINNED_STAGING=33554432"}) {
        EXPECT_EQ(parse(entry).settings.pinned_staging, 32 << 20) << entry;
    }
    for (const char* entry :
         {"UCXVMM_PINNED_STAGING=64", "UCXVMM_PINNED_STAGING=-64M", "UCXVMM_DEVICE_STAGING=1.5G",
          "UCXVMM_DEVICE_STAGING=M", "UCXVMM_DEVICE_STAGING=99999999999G"}) {
        EXPECT_THROW(parse(entry), Error) << entry;
    }
}

TEST(Settings, ABadValueIsRefusedWithWhatIsAccepted) {
    const Status status = attempt([] { parse("UCXVMM_STATS=maybe"); });
    EXPECT_EQ(status.code, Code::argument);
    EXPECT_NE(status.cause.find("UCXVMM_STATS=maybe"), std::string::npos);
    EXPECT_NE(status.cause.find("on or off"), std::string::npos);
}

TEST(Settings, AMisspeltNameDrawsAWarning) {
    const auto warnings = parse("UCXVMM_STAT=1").warnings;
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_NE(warnings[0].find("UCXVMM_STATS"), std::string::npos);
}

memory::Buffer buffer_of(std::int64_t bytes, bool shareable, std::size_t segments = 1) {
    memory::Segment segment;
    segment.mapping.kind = shareable ? memory::Kind::device : memory::Kind::managed;
    segment.mapping.shareable = shareable;
    memory::Buffer buffer{layout::bytes_at(0, bytes), {}};
    for (std::size_t i = 0; i < segments; ++i, ++segment.mapping.allocation.end) {
        buffer.segments.push_back(segment);
    }
    return buffer;
}

TEST(Route, DirectFollowsDistanceAndMemory) {
    constexpr Distance kNear = Distance::maybe_same_node;
    const auto says = [](const std::string& obstacle, const char* word) {
        return obstacle.find(word) != std::string::npos;
    };
    EXPECT_EQ(direct_obstacle(buffer_of(8193, true), kNear), "");
    EXPECT_EQ(direct_obstacle(buffer_of(8193, false), Distance::same_process), "");
    EXPECT_TRUE(says(direct_obstacle(buffer_of(8193, true), Distance::remote), "another node"));
    EXPECT_TRUE(says(direct_obstacle(buffer_of(8193, true, 65), kNear), "allocations"));
    EXPECT_TRUE(says(direct_obstacle(buffer_of(8193, false), kNear), "managed"));

    memory::Buffer mixed = buffer_of(8193, true);
    EXPECT_TRUE(can_export(mixed));
    mixed.on_host = true;
    EXPECT_FALSE(can_export(mixed));
    EXPECT_TRUE(says(direct_obstacle(mixed, Distance::same_process), "host"));
}

TEST(Backoff, PausesLongerAfterEachFailureUntilASuccess) {
    Backoff backoff;
    const auto pause_after_failing = [&] {
        backoff.failed();
        backoff.failed();
        int refused = 0;
        while (!backoff.allows()) {
            ++refused;
        }
        return refused;
    };
    EXPECT_TRUE(backoff.allows());
    for (const int expected : {1, 3, 7, 15, 31, 63, 127, 255, 256, 256}) {
        EXPECT_EQ(pause_after_failing(), expected);
    }
    backoff.succeeded();
    EXPECT_EQ(pause_after_failing(), 1);
}

}  // namespace
}  // namespace ucxvmm::proto
