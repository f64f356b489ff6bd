// The rules of registration, with a stand-in for UCX that notes what it is asked.
#include <future>

#include "layout/host_copy.hpp"
#include "registration/registrar.hpp"
#include "registration/ucx_options.hpp"
#include "test/support/checks.hpp"

namespace ucxvmm::registration {
namespace {

using kit::current_context;
using kit::Kind;
using layout::address_of;

constexpr Abilities kEverything{true, true, true, true};
constexpr std::int64_t kMiB = 1 << 20;

class Registering : public testing::Test {
  protected:
    Mapper mapper() {
        return [this](const Plan& plan) {
            plans.push_back(plan);
            cuCtxGetCurrent(&context_seen);
            if (refuse) {
                throw Error(Code::transport, "refused");
            }
            ++live;
            return Handle(reinterpret_cast<ucp_mem_h>(plans.size()), [this](ucp_mem_h) { --live; });
        };
    }

    static Range range(const void* first, std::int64_t offset, std::int64_t size) {
        return {address_of(first) + offset, address_of(first) + offset + size};
    }

    std::vector<Plan> plans;
    CUcontext context_seen = nullptr;
    bool refuse = false;
    int live = 0;
    Registrar registrar{kEverything, mapper(), 2};
};

TEST_F(Registering, F2_TwoHandlesAreBothCovered) {
    const kit::Memory memory(Kind::vmm, 4 * kMiB);
    const Range request = range(memory.data(), 0, 4 * kMiB);
    registrar.cover(request);
    register_once(request, kEverything, mapper());
    ASSERT_EQ(plans.size(), 2U);
    EXPECT_EQ(plans[0].range, request);
    EXPECT_EQ(plans[1].range, request);
}

TEST_F(Registering, F3_AShortRangeAcrossASeamIsCovered) {
    const kit::Memory memory(Kind::vmm, kMiB, 20 * kMiB);
    const Range request = range(memory.data(), 0, kMiB);
    register_once(request, kEverything, mapper());
    EXPECT_TRUE(plans.at(0).range.covers(request));
}

TEST_F(Registering, F3_BoundsThatMissAnEndOrStartAtZeroAreNotUsed) {
    const Range request{3 * kMiB, 5 * kMiB};
    for (const Range reported :
         {Range{0, 20 * kMiB}, Range{4 * kMiB, 24 * kMiB}, Range{kMiB, 4 * kMiB}}) {
        const memory::Mapping mapping{memory::Kind::vmm_device, reported, reported};
        EXPECT_EQ(make_plan(request, {&mapping, 1}, kEverything).range, request);
    }
    const kit::Memory on_host(Kind::vmm_host, kMiB);
    EXPECT_THROW(registrar.cover(range(on_host.data(), 0, kMiB)), Error);
    EXPECT_TRUE(plans.empty());
}

TEST_F(Registering, F4_AThreadWithoutAContextIsLentOneAndGivesItBack) {
    for (const Kind kind : {Kind::device, Kind::vmm, Kind::managed}) {
        const kit::Memory memory(kind, kMiB);
        for (const bool failing : {false, true}) {
            refuse = failing;
            context_seen = nullptr;
            CUcontext after =
                std::async(std::launch::async, [&] {
                    attempt([&] {
                        register_once(range(memory.data(), 0, kMiB), kEverything, mapper());
                    });
                    return current_context();
                }).get();
            EXPECT_EQ(context_seen, current_context()) << kind;
            EXPECT_EQ(after, nullptr) << kind;
        }
    }
}

TEST_F(Registering, F4_IfThePushFailsTheCurrentContextIsTried) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const kit::Memory memory(Kind::device, kMiB);
    const kit::Failing failing("cuCtxPushCurrent");
    EXPECT_NE(registrar.cover(range(memory.data(), 0, kMiB)), nullptr);
    EXPECT_EQ(context_seen, current_context());
    EXPECT_NE(context_seen, nullptr);
}

TEST_F(Registering, F5_ManagedMemoryIsOnDemandAlsoWhenEntriesMerge) {
    const kit::Memory memory(Kind::managed, 100 * kMiB);
    const std::int64_t seam = (address_of(memory.data()) + 64 * kMiB) & -(32 * kMiB);
    const Handle low = registrar.cover({seam - 33 * kMiB / 2, seam});
    registrar.cover({seam, seam + 1});
    registrar.cover({seam - 1, seam + 1});
    register_once({seam, seam + 1}, kEverything, mapper());
    ASSERT_EQ(plans.size(), 4U);
    for (const Plan& plan : plans) {
        EXPECT_TRUE(plan.on_demand);
    }
    EXPECT_EQ(plans[2].range, layout::hull(plans[0].range, plans[1].range));
    EXPECT_EQ(registrar.size(), 1U);
    EXPECT_EQ(live, 2) << "the merged entry, and the old one that is still held";
}

TEST_F(Registering, F5_WithoutOdpManagedMemoryIsNotRegistered) {
    const kit::Memory memory(Kind::managed, kMiB);
    const std::array mixed{Nic{"a", true, true, true}, Nic{"b", false, true, true}};
    for (const Abilities& abilities :
         {abilities_of({true, 22}, mixed, Choice::automatic),
          abilities_of({true, 22}, {}, Choice::on),
          abilities_of({true, 15}, std::span(mixed).first(1), Choice::automatic),
          abilities_of({true, 22, true}, std::span(mixed).first(1), Choice::automatic)}) {
        EXPECT_THROW(register_once(range(memory.data(), 0, kMiB), abilities, mapper()), Error);
    }
    EXPECT_TRUE(plans.empty());
}

TEST_F(Registering, OdpTypesNeverComeWithoutNonblockingRegistration) {
    const auto has = [](const std::vector<UcxOption>& options, const char* name) {
        return std::any_of(options.begin(), options.end(),
                           [&](const UcxOption& one) { return one.name == name; });
    };
    EXPECT_TRUE(options_for({false, 22}, true).empty());
    EXPECT_TRUE(has(options_for({true, 13}, false), "CUDA_COPY_REG_WHOLE_ALLOC"));
    EXPECT_FALSE(has(options_for({true, 22}, false), "IB_ODP_MEM_TYPES"));
    EXPECT_TRUE(has(options_for({true, 22}, true), "IB_ODP_MEM_TYPES"));
    EXPECT_TRUE(has(options_for({true, 22}, true), "REG_NONBLOCK_MEM_TYPES"));
}

TEST_F(Registering, AnEntryServesItsAllocationUntilThatIsFreed) {
    Range request;
    {
        const kit::Memory memory(Kind::device, 2 * kMiB);
        request = range(memory.data(), 128, 1000);
        EXPECT_EQ(registrar.cover(request), registrar.cover(range(memory.data(), kMiB, kMiB)));
    }
    {
        const kit::Memory successor(Kind::device, 2 * kMiB);
        registrar.cover(request);
        EXPECT_EQ(plans.size(), 2U);
        EXPECT_EQ(live, 1);
    }
    registrar.check();
    EXPECT_EQ(live, 0);
}

TEST_F(Registering, TheCacheIsBoundedButKeepsWhatIsInUse) {
    const std::array<kit::Memory, 4> all{
        {{Kind::device, 512}, {Kind::device, 512}, {Kind::device, 512}, {Kind::device, 512}}};
    const Handle held = registrar.cover(range(all[0].data(), 0, 512));
    for (const kit::Memory& memory : all) {
        registrar.cover(range(memory.data(), 0, 512));
    }
    EXPECT_EQ(live, 2);
    EXPECT_EQ(registrar.cover(range(all[0].data(), 0, 512)), held);
}

TEST_F(Registering, AFailureIsNotTriedAgainForEachChunk) {
    const kit::Memory memory(Kind::device, kMiB);
    refuse = true;
    EXPECT_THROW(registrar.cover(range(memory.data(), 0, 512)), Error);
    EXPECT_THROW(registrar.cover(range(memory.data(), 512, 512)), Error);
    EXPECT_EQ(plans.size(), 1U);
}

}  // namespace
}  // namespace ucxvmm::registration
