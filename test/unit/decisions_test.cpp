// Settings, the choice of route, and the pairing of offers with receives.
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "layout/canonical.hpp"
#include "transport/credit.hpp"
#include "transport/pairing.hpp"
#include "transport/route.hpp"

namespace ucxvmm::transport {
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

TEST(Route, FollowsSizeDistanceAndMemory) {
    constexpr Distance kNear = Distance::maybe_same_node;
    EXPECT_EQ(choose_route(buffer_of(8192, true), kNear).route, Route::eager);
    EXPECT_EQ(choose_route(buffer_of(8192, false), Distance::remote).route, Route::eager);
    EXPECT_EQ(choose_route(buffer_of(8193, true), kNear).route, Route::direct);
    EXPECT_EQ(choose_route(buffer_of(8193, true), Distance::remote).route, Route::pipeline);
    EXPECT_EQ(choose_route(buffer_of(8193, false), Distance::same_process).route, Route::direct);
    EXPECT_EQ(choose_route(buffer_of(8193, true, 65), kNear).route, Route::pipeline);

    memory::Buffer mixed = buffer_of(8193, true);
    mixed.on_host = true;
    EXPECT_EQ(choose_route(mixed, Distance::same_process).route, Route::pipeline);
    EXPECT_NE(choose_route(buffer_of(8193, false), kNear).reason.find("managed"),
              std::string::npos);
}

TEST(Credit, PausesLongerAfterEachFailureUntilALoanIsRepaid) {
    Credit credit;
    const auto pause_after_failing = [&] {
        credit.failed();
        credit.failed();
        int refused = 0;
        while (!credit.lend()) {
            ++refused;
        }
        return refused;
    };
    EXPECT_TRUE(credit.lend());
    for (const int expected : {1, 3, 7, 15, 31, 63, 127, 255, 256, 256}) {
        EXPECT_EQ(pause_after_failing(), expected);
    }
    credit.repaid();
    EXPECT_EQ(pause_after_failing(), 1);
}

TEST(Pairing, KeepsEachTagsOrderWhicheverSideComesFirst) {
    Pairing<int, char> pairing;
    EXPECT_EQ(pairing.add_offer(7, 1), std::nullopt);
    EXPECT_EQ(pairing.add_offer(7, 2), std::nullopt);
    EXPECT_EQ(pairing.take_offer(8), std::nullopt);
    pairing.keep_receive(8, 'x');
    EXPECT_EQ(pairing.next_offer(8), nullptr);
    EXPECT_EQ(pairing.take_offer(7), 1);
    EXPECT_EQ(*pairing.next_offer(7), 2);
    EXPECT_EQ(pairing.take_offer(7), 2);
    pairing.keep_receive(7, 'b');
    pairing.keep_receive(7, 'c');
    EXPECT_EQ(pairing.add_offer(7, 3), 'b');
    EXPECT_EQ(pairing.add_offer(8, 4), 'x');
}

}  // namespace
}  // namespace ucxvmm::transport
