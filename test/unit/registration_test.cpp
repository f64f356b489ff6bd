// The rules of registration, with a stand-in for UCX that notes what it is asked.
#include <future>

#include "layout/host_copy.hpp"
#include "registration/registrar.hpp"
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
            const std::int64_t size = plan.range.size();
            if (refuse || live_bytes + size > window) {
                ++refusals;
                throw Error(Code::transport, "refused");
            }
            ++live;
            live_bytes += size;
            return Handle(reinterpret_cast<ucp_mem_h>(plans.size()), [this, size](ucp_mem_h) {
                --live;
                live_bytes -= size;
            });
        };
    }

    static Range range(const void* first, std::int64_t offset, std::int64_t size) {
        return {address_of(first) + offset, address_of(first) + offset + size};
    }

    // As a message does, which holds each piece until the next is under way.
    static void send(Registrar& through, Range bytes) {
        Handle held;
        for (std::int64_t at = bytes.begin; at < bytes.end; at += kMiB / 2) {
            held = through.cover({at, std::min(at + kMiB / 2, bytes.end)});
        }
    }

    std::vector<Plan> plans;
    CUcontext context_seen = nullptr;
    bool refuse = false;
    std::int64_t window = INT64_MAX;
    int refusals = 0;
    int live = 0;
    std::int64_t live_bytes = 0;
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

TEST_F(Registering, F5_ManagedMemoryIsOnDemandAlsoWhenAnEntryIsReplaced) {
    const kit::Memory memory(Kind::managed, 100 * kMiB);
    const Handle first = registrar.cover(range(memory.data(), 0, 1));
    registrar.cover(range(memory.data(), 0, 100 * kMiB));
    register_once(range(memory.data(), 0, 1), kEverything, mapper());
    ASSERT_EQ(plans.size(), 3U);
    for (const Plan& plan : plans) {
        EXPECT_TRUE(plan.on_demand);
    }
    EXPECT_EQ(registrar.size(), 1U);
    EXPECT_EQ(live, 2) << "the new entry, and the old one that is still held";
}

TEST_F(Registering, F5_WithoutOdpManagedMemoryIsNotRegistered) {
    const kit::Memory memory(Kind::managed, kMiB);
    const std::array mixed{Nic{"a", true, true, true, true}, Nic{"b", false, true, true}};
    for (const Abilities& abilities :
         {abilities_of({true, 22}, mixed, Choice::automatic),
          abilities_of({true, 22}, {}, Choice::on),
          abilities_of({true, 15}, std::span(mixed).first(1), Choice::automatic),
          abilities_of({true, 22, true}, std::span(mixed).first(1), Choice::automatic)}) {
        EXPECT_THROW(register_once(range(memory.data(), 0, kMiB), abilities, mapper()), Error);
    }
    EXPECT_TRUE(plans.empty());
}

TEST(Abilities, BeforeUcx20OdpNeedsANicThatListsManagedMemory) {
    const std::array unlisted{Nic{.on_demand = true}};
    const std::array listed{Nic{.on_demand = true, .lists_managed = true}};
    EXPECT_FALSE(abilities_of({true, 19}, unlisted, Choice::automatic).on_demand);
    EXPECT_TRUE(abilities_of({true, 19}, listed, Choice::automatic).on_demand);
    EXPECT_TRUE(abilities_of({true, 20}, unlisted, Choice::automatic).on_demand);
}

TEST(Abilities, ANicThatTakesDmabufsNeedsAGpuThatExportsThem) {
    const std::array nics{Nic{.dmabuf = true}};
    EXPECT_TRUE(abilities_of({true, 22}, nics, Choice::automatic).nic_reaches_gpu);
    EXPECT_FALSE(abilities_of({true, 22, false, true}, nics, Choice::automatic).nic_reaches_gpu);
}

TEST(Abilities, OldProtocolsGetNoGpuMemory) {
    for (const UcxFacts& ucx : {UcxFacts{true, 15}, UcxFacts{true, 22, true}}) {
        EXPECT_NE(obstacle({memory::Kind::device}, abilities_of(ucx, {}, Choice::on)), "");
    }
    EXPECT_EQ(obstacle({memory::Kind::device}, abilities_of({true, 16}, {}, Choice::on)), "");
}

TEST_F(Registering, VmmIsRegisteredOnlyIfItWasCreatedForRdma) {
    const kit::Memory plain(Kind::vmm_private, kMiB);
    const kit::Memory for_rdma(Kind::vmm, kMiB);
    const Status status = attempt([&] { registrar.cover(range(plain.data(), 0, kMiB)); });
    EXPECT_NE(status.cause.find("gpuDirectRDMACapable"), std::string::npos);
    EXPECT_TRUE(plans.empty());
    EXPECT_NE(registrar.cover(range(for_rdma.data(), 0, kMiB)), nullptr);
}

TEST_F(Registering, ARemappedHandleIsRegisteredAnew) {
    kit::Memory memory(Kind::vmm, kMiB);
    const Handle old = registrar.cover(range(memory.data(), 0, 512));
    memory.remap();
    EXPECT_NE(registrar.cover(range(memory.data(), 0, 512)), old);
}

TEST_F(Registering, ALongMessageAtAnOddOffsetIsRegisteredAboutOnce) {
    const kit::Memory memory(Kind::device, 1024 * kMiB);
    Registrar roomy(kEverything, mapper());
    send(roomy, range(memory.data(), 512, 1023 * kMiB));
    send(roomy, range(memory.data(), 4096, 1023 * kMiB));
    std::int64_t registered = 0;
    for (const Plan& plan : plans) {
        registered += plan.range.size();
    }
    EXPECT_LT(registered, 1100 * kMiB);
}

TEST_F(Registering, ASmallWindowIsClearedOnceAndThenHalfOfItIsLeftFree) {
    const kit::Memory memory(Kind::device, 1024 * kMiB);
    Registrar roomy(kEverything, mapper());
    window = 300 * kMiB;
    const Handle held = roomy.cover(range(memory.data(), 0, 512));
    EXPECT_NO_THROW(send(roomy, range(memory.data(), 0, 1024 * kMiB)));
    EXPECT_EQ(refusals, 1);
    EXPECT_LE(live_bytes, window / 2);
    EXPECT_EQ(roomy.cover(range(memory.data(), 0, 512)), held);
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

TEST_F(Registering, AFailureIsTriedAgainButEverMoreRarely) {
    const kit::Memory memory(Kind::device, kMiB);
    const auto covered = [&](int requests) {
        int count = 0;
        while (requests-- > 0) {
            count += attempt([&] { registrar.cover(range(memory.data(), 0, 512)); }).ok() ? 1 : 0;
        }
        return count;
    };
    refuse = true;
    EXPECT_EQ(covered(1000), 0);
    EXPECT_LT(refusals, 10);
    refuse = false;
    EXPECT_GT(covered(1000), 0);
}

}  // namespace
}  // namespace ucxvmm::registration
