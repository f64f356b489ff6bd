#include "peer/exports.hpp"

#include "layout/host_copy.hpp"
#include "test/support/checks.hpp"

namespace ucxvmm::peer {
namespace {

memory::Mapping mapping_of(const kit::Memory& memory) {
    return memory::mapping_at(layout::address_of(memory.data()));
}

TEST(Exports, FreedMemoryIsRevokedFromEveryPeerThatGotIt) {
    Exports exports;
    std::uint64_t id = 0;
    {
        const kit::Memory memory(kit::Kind::device, kit::kGranule);
        id = exports.share(mapping_of(memory), 3)->id;
        exports.share(mapping_of(memory), 5);
        exports.check();
        EXPECT_TRUE(exports.take_revocations().empty());
    }
    const kit::Memory successor(kit::Kind::device, kit::kGranule);
    exports.share(mapping_of(successor), 3);
    const auto revocations = exports.take_revocations();
    ASSERT_EQ(revocations.size(), 2U);
    EXPECT_EQ(revocations[0].id, id);
    EXPECT_EQ(revocations[1].peer, 5U);
}

TEST(Exports, EvictsTheOldestButNeverOneInUse) {
    Exports exports(2);
    const kit::Memory a(kit::Kind::device, 512);
    const kit::Memory b(kit::Kind::device, 512);
    const kit::Memory c(kit::Kind::device, 512);
    const auto held = exports.share(mapping_of(a), 0);
    exports.share(mapping_of(b), 0);
    const auto also_held = exports.share(mapping_of(c), 0);
    const auto revocations = exports.take_revocations();
    ASSERT_EQ(revocations.size(), 1U);
    EXPECT_EQ(revocations[0].id, mapping_of(b).id);

    exports.share(mapping_of(b), 0);
    EXPECT_EQ(exports.size(), 3U);
}

}  // namespace
}  // namespace ucxvmm::peer
