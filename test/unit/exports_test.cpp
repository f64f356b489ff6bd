#include "peer/exports.hpp"

#include <list>

#include "base/error.hpp"
#include "layout/host_copy.hpp"
#include "peer/imports.hpp"
#include "test/support/checks.hpp"

namespace ucxvmm::peer {
namespace {

memory::Mapping mapping_of(const kit::Memory& memory) {
    return memory::mapping_at(layout::address_of(memory.data()));
}

std::shared_ptr<const Shared> share(Exports& exports, const kit::Memory& memory,
                                    std::uint32_t peer) {
    return exports.share(std::array{mapping_of(memory)}, peer).front();
}

TEST(Exports, AHandleGoesOnlyToAPeerThatWasOfferedIt) {
    Exports exports;
    const kit::Memory memory(kit::Kind::vmm, 256);
    const std::array ids{share(exports, memory, 3)->id};
    EXPECT_GE(exports.descriptors_for(ids, 3).at(0).get(), 0);
    EXPECT_THROW(exports.descriptors_for(ids, 4), Error);
}

TEST(Exports, FreedMemoryIsRevokedFromEveryPeerThatGotIt) {
    Exports exports;
    std::uint64_t id = 0;
    {
        const kit::Memory memory(kit::Kind::device, kit::kGranule);
        id = share(exports, memory, 3)->id;
        share(exports, memory, 5);
        exports.check(1);
        EXPECT_TRUE(exports.take_revocations().empty());
    }
    const kit::Memory successor(kit::Kind::device, kit::kGranule);
    share(exports, successor, 3);
    const auto revocations = exports.take_revocations();
    ASSERT_EQ(revocations.size(), 2U);
    EXPECT_EQ(revocations[0].id, id);
    EXPECT_EQ(revocations[1].peer, 5U);
}

TEST(Exports, ChecksComeRoundToEveryEntry) {
    Exports exports;
    std::list<kit::Memory> all;
    for (int i = 0; i < 20; ++i) {
        share(exports, all.emplace_back(kit::Kind::device, 512), 0);
    }
    all.erase(std::next(all.begin(), 3));
    all.erase(std::next(all.begin(), 15));
    for (std::size_t round = 0; round < all.size(); ++round) {
        exports.check(1);
    }
    EXPECT_EQ(exports.take_revocations().size(), 2U);
    EXPECT_EQ(exports.size(), all.size());
}

TEST(Imports, AnAllocationThatIsSmallerThanStatedIsRefused) {
    NEEDS_SIMULATED_DRIVER("as a real one does not survive a fork");
    Exports exports;
    const kit::Memory memory(kit::Kind::device, kit::kGranule);
    Shared shared = *share(exports, memory, 0);
    const auto as_a_peer = [&] {
        const auto context = std::make_shared<cuda::Context>(nullptr, 0);
        Imports imports;
        const bool mapped = imports.map(0, shared, context).has_value();
        ++shared.addresses.end;
        const Status status = attempt([&] { imports.map(1, shared, context); });
        _exit(mapped && status.code == Code::transport ? 0 : 1);
    };
    EXPECT_EXIT(as_a_peer(), testing::ExitedWithCode(0), "");
}

TEST(Exports, EvictsTheOldestButNeverOneInUse) {
    Exports exports(2);
    const kit::Memory a(kit::Kind::device, 512);
    const kit::Memory b(kit::Kind::device, 512);
    const kit::Memory c(kit::Kind::device, 512);
    const auto held = share(exports, a, 0);
    share(exports, b, 0);
    const auto also_held = share(exports, c, 0);
    const auto revocations = exports.take_revocations();
    ASSERT_EQ(revocations.size(), 1U);
    EXPECT_EQ(revocations[0].id, mapping_of(b).id);

    share(exports, b, 0);
    EXPECT_EQ(exports.size(), 3U);
}

}  // namespace
}  // namespace ucxvmm::peer
