// The kernels, against offsets worked out without them.
#include "exec/copier.hpp"

#include <list>
#include <thread>

#include "cuda/capture.hpp"
#include "layout/host_copy.hpp"
#include "test/support/checks.hpp"
#include "test/unit/random_layout.hpp"

namespace ucxvmm::exec {
namespace {

using kit::Kind;
using layout::address_of;
using layout::bytes_at;
using layout::Layout;
using layout::repeat;
using layout::Sample;

// Exactly as large as the layout, so that a sanitizer sees any access beyond it.
struct Placed {
    Placed(Kind kind, const Layout& layout, std::int64_t lead, std::uint64_t seed)
        : shift(lead - layout.span().begin),
          memory(kind, static_cast<std::size_t>(lead + layout.span().size())),
          mirror(kit::pattern(memory.size(), seed)),
          buffer(memory::classify(layout.shifted(address_of(memory.data()) + shift),
                                  {0, layout.size()})) {
        memory.write(mirror);
    }

    std::uint8_t& at(std::int64_t offset) {
        return mirror.at(static_cast<std::size_t>(offset + shift));
    }

    std::int64_t shift;
    kit::Memory memory;
    kit::Bytes mirror;
    Buffer buffer;
};

Sample sample_of(const Layout& layout) {
    return {layout, offsets_of(layout)};
}

class Copying : public testing::Test {
  protected:
    struct Case {
        Kind from_kind = Kind::device;
        Kind to_kind = Kind::device;
        std::int64_t from_position = 0;
        std::int64_t to_position = 0;
        std::int64_t short_by = 0;
        std::int64_t lead = 0;
    };

    testing::AssertionResult copies(const Sample& from, const Sample& to, const Case& how) {
        Placed source(how.from_kind, from.layout, how.lead, 1);
        Placed target(how.to_kind, to.layout, how.lead, 2);
        const std::int64_t bytes = std::max<std::int64_t>(
            1,
            std::min(from.layout.size() - how.from_position, to.layout.size() - how.to_position) -
                how.short_by);
        copier.copy(source.buffer, how.from_position, target.buffer, how.to_position, bytes);
        for (std::int64_t i = 0; i < bytes; ++i) {
            target.at(to.offsets.data()[how.to_position + i]) =
                source.at(from.offsets.data()[how.from_position + i]);
        }
        return kit::same_bytes(target.memory.read(), target.mirror);
    }

    Copier copier;
};

TEST_F(Copying, AnyPartOfAnyLayoutToAnyOther) {
    kit::for_all([&](const kit::Draw& draw) -> std::string {
        const Sample from = layout::random_layout(draw);
        const Sample to = layout::random_layout(draw);
        Case how;
        const int on_host = draw(0, 5);
        how.from_kind = on_host == 4 ? Kind::host : Kind::device;
        how.to_kind = on_host == 5 ? Kind::host : Kind::device;
        how.lead = draw(0, 1) * draw(0, 17);
        if (draw(0, 1) == 1) {
            how.from_position = draw(0, static_cast<int>(from.layout.size()) - 1);
            how.to_position = draw(0, static_cast<int>(to.layout.size()) - 1);
            how.short_by = draw(0, 20);
        }
        return copies(from, to, how).message();
    });
}

TEST_F(Copying, LongBlocksAtEveryMisalignment) {
    const Sample gapped = sample_of(repeat(2050, 528, bytes_at(0, 512)));
    const Sample plain = sample_of(bytes_at(0, gapped.layout.size()));
    for (const std::int64_t skew : {1, 2, 3, 4, 12}) {
        EXPECT_TRUE(copies(gapped, plain, {.to_position = skew, .lead = skew})) << skew;
        EXPECT_TRUE(copies(plain, gapped, {.from_position = 16 - skew, .lead = skew})) << skew;
        EXPECT_TRUE(copies(plain, plain, {.from_position = skew})) << skew;
    }
    EXPECT_TRUE(copies(gapped, gapped, {.from_position = 21, .to_position = 5, .lead = 1}));
    EXPECT_TRUE(copies(gapped, gapped, {.from_position = 21, .to_position = 4, .lead = 1}));
}

TEST_F(Copying, MisalignedRowsToRowsOfAnotherLength) {
    const Sample rows = sample_of(repeat(575, 4112, bytes_at(0, 4096)));
    const Sample planes = sample_of(repeat(46, -60'000, repeat(24, 2096, bytes_at(0, 2048))));
    const Sample short_rows = sample_of(repeat(40'000, 48, bytes_at(0, 32)));
    for (const std::int64_t skew : {1, 6, 12}) {
        EXPECT_TRUE(copies(rows, planes, {.from_position = 77, .to_position = 77, .lead = skew}));
        EXPECT_TRUE(copies(planes, rows, {.short_by = 1000, .lead = skew})) << skew;
        EXPECT_TRUE(copies(rows, short_rows, {.lead = skew})) << skew;
    }
}

TEST_F(Copying, ALongStructMemberByMember) {
    const Sample members =
        sample_of(layout::sequence({repeat(100'000, 12, bytes_at(0, 8)), bytes_at(-100, 7),
                                    repeat(100'000, 5, bytes_at(2'000'000, 3))}));
    const Sample plain = sample_of(bytes_at(0, members.layout.size()));
    EXPECT_TRUE(copies(members, members, {.from_position = 5, .short_by = 9}));
    EXPECT_TRUE(copies(plain, members, {.to_position = 11}));
}

TEST_F(Copying, TransposesOfAnySizeAndOrderOfAxes) {
    for (unsigned seed = 0; seed < 40; ++seed) {
        const kit::Draw draw = kit::seeded(seed);
        const std::int64_t element = std::int64_t{draw(1, 6)} * 4;
        const std::array<std::int64_t, 3> counts{draw(30, 75), draw(33, 70), draw(1, 9)};
        // The stream runs through the axes in order. In memory they lie in any order.
        const auto arrangement = [&] {
            std::array<std::size_t, 3> order{0, 1, 2};
            for (int turns = draw(0, 5); turns > 0; --turns) {
                std::next_permutation(order.begin(), order.end());
            }
            std::array<std::int64_t, 3> strides{};
            std::int64_t stride = element;
            for (const std::size_t axis : order) {
                strides.at(axis) = draw(0, 7) == 0 ? -stride : stride;
                stride *= counts.at(axis) + draw(0, 1);
            }
            Layout layout = bytes_at(0, element);
            for (std::size_t axis = 0; axis < 3; ++axis) {
                layout = repeat(counts.at(axis), strides.at(axis), layout);
            }
            return sample_of(layout);
        };
        Case how;
        how.from_position = how.to_position = draw(0, 1) * draw(0, 999);
        how.short_by = draw(0, 1) * draw(0, 999);
        const Sample from = arrangement();
        EXPECT_TRUE(copies(from, arrangement(), how)) << "seed " << seed;
    }
}

TEST_F(Copying, MoreStridesThanALaunchHolds) {
    Layout layout = bytes_at(0, 2);
    for (int axis = 0; axis < kAxes + 3; ++axis) {
        layout = repeat(3, layout.span().size() + 2, layout);
    }
    EXPECT_TRUE(copies(sample_of(layout), sample_of(bytes_at(0, layout.size())), {}));
}

TEST_F(Copying, RaggedBlocksOfVeryDifferentLengths) {
    const kit::Draw draw = kit::seeded(1);
    std::vector<Layout> parts{bytes_at(0, 1)};
    for (int i = 0; i < 3000; ++i) {
        parts.push_back(
            bytes_at(parts.back().span().end + 1, i % 1000 == 0 ? 100'000 : draw(1, 3)));
    }
    const Sample ragged = sample_of(layout::sequence(parts));
    EXPECT_TRUE(copies(ragged, ragged, {.to_position = 1}));
}

TEST_F(Copying, BetweenAllKindsOfMemoryInSeveralChunks) {
    const Sample from = sample_of(repeat(1100, 1600, bytes_at(0, 1000)));
    const Sample to = sample_of(repeat(2200, 512, bytes_at(0, 500)));
    for (const Kind kind :
         {Kind::host, Kind::pinned, Kind::pool, Kind::managed, Kind::vmm, Kind::vmm_host}) {
        EXPECT_TRUE(copies(from, to, {.from_kind = kind})) << kind;
        EXPECT_TRUE(copies(from, to, {.to_kind = kind})) << kind;
    }
}

TEST_F(Copying, MoreThreadsThanThereIsStaging) {
    const Layout layout = bytes_at(0, 3 * kChunkBytes);
    const Placed source(Kind::device, layout, 0, 1);
    std::list<Placed> targets;
    for (std::int64_t i = 0; i < 2 * pinned_share(settings().pinned_staging, Use::local).slabs;
         ++i) {
        targets.emplace_back(Kind::host, layout, 0, 2);
    }
    {
        const kit::SlowGpu slow;
        std::vector<std::jthread> threads;
        for (const Placed& target : targets) {
            threads.emplace_back(
                [&] { copier.copy(source.buffer, 0, target.buffer, 0, layout.size()); });
        }
    }
    for (const Placed& target : targets) {
        EXPECT_TRUE(kit::same_bytes(target.memory.read(), source.mirror));
    }
}

TEST_F(Copying, BetweenTwoDevices) {
    NEEDS_TWO_GPUS();
    const Layout layout = repeat(1100, 1600, bytes_at(0, 1000));
    Placed source(Kind::device, layout, 0, 1);
    const kit::OnGpu other(1);
    Placed target(Kind::device, layout, 0, 2);
    copier.copy(source.buffer, 0, target.buffer, 0, layout.size());
    for (const std::int64_t offset : offsets_of(layout)) {
        target.at(offset) = source.at(offset);
    }
    EXPECT_TRUE(kit::same_bytes(target.memory.read(), target.mirror));
}

TEST_F(Copying, VmmThatOnlyAnotherDeviceMayReach) {
    NEEDS_TWO_GPUS();
    constexpr std::int64_t kBytes = kit::kGranule;
    kit::Reservation elsewhere(kBytes);
    elsewhere.map(0, kBytes, Kind::vmm, 1);
    const Buffer between =
        memory::classify(bytes_at(address_of(elsewhere.data()), kBytes), {0, kBytes});
    EXPECT_EQ(writes_to(between), Writes::anywhere);
    for (const Kind kind : {Kind::device, Kind::host}) {
        const Placed source(kind, bytes_at(0, kBytes), 0, 1 + static_cast<std::uint64_t>(kind));
        const Placed target(kind, bytes_at(0, kBytes), 0, 0);
        copier.copy(source.buffer, 0, between, 0, kBytes);
        copier.copy(between, 0, target.buffer, 0, kBytes);
        EXPECT_TRUE(kit::same_bytes(target.memory.read(), source.mirror)) << kind;
    }
}

TEST_F(Copying, VmmIsLeftToTheDeviceThatMayWriteIt) {
    NEEDS_TWO_GPUS();
    kit::Reservation memory(kit::kGranule);
    memory.map(0, kit::kGranule, Kind::vmm, 0);
    const auto chosen_after = [&](int device, CUmemAccess_flags flags) {
        const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags};
        kit::check(cuMemSetAccess(reinterpret_cast<CUdeviceptr>(memory.data()), kit::kGranule,
                                  &access, 1));
        return memory::mapping_at(address_of(memory.data())).device;
    };
    EXPECT_EQ(chosen_after(0, CU_MEM_ACCESS_FLAGS_PROT_READ), 0);
    EXPECT_EQ(chosen_after(1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE), 1);
}

TEST_F(Copying, HostVmmThatNoDeviceMayWriteIsLeftToTheCpu) {
    if (kit::simulated()) {
        GTEST_SKIP() << "needs a GPU, as the simulated driver keeps the CPU from all VMM";
    }
    constexpr int kHostNuma = 3;  // cuda.h names it from 12.2 on
    kit::Reservation memory(kit::kGranule);
    memory.map(0, kit::kGranule, Kind::vmm_host);
    const auto kind_after = [&](int place, CUmemAccess_flags flags) {
        const CUmemAccessDesc access{{static_cast<CUmemLocationType>(place), 0}, flags};
        kit::check(cuMemSetAccess(reinterpret_cast<CUdeviceptr>(memory.data()), kit::kGranule,
                                  &access, 1));
        return memory::mapping_at(address_of(memory.data())).kind;
    };
    EXPECT_EQ(kind_after(CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READ),
              memory::Kind::vmm_host);
    EXPECT_EQ(kind_after(kHostNuma, CU_MEM_ACCESS_FLAGS_PROT_READWRITE), memory::Kind::pinned);
}

TEST_F(Copying, AFailedLaunchIsReportedAndTheNextOneWorks) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const Sample sample = sample_of(repeat(10, 16, bytes_at(0, 8)));
    for (const Kind to : {Kind::device, Kind::host}) {
        const kit::Failing once("cuLaunchKernel", 0, 1);
        EXPECT_THROW(copies(sample, sample, {.to_kind = to}), Error);
        EXPECT_TRUE(copies(sample, sample, {.to_kind = to}));
    }
}

// Serials must stay in step through graphs, plain launches and a failure of either.
TEST_F(Copying, ALaunchThatRepeatsBecomesAGraph) {
    const Layout layout = repeat(1000, 16, bytes_at(0, 8));
    Placed source(Kind::device, layout, 0, 1);
    const Placed target(Kind::device, bytes_at(0, layout.size()), 0, 2);
    const auto replays = [] {
        return kit::simulated() ? SIMULATED(cuSimCalls)("cuGraphLaunch") : 0;
    };
    const auto copy = [&](std::int64_t bytes) {
        copier.copy(source.buffer, 0, target.buffer, 0, bytes);
    };
    const bool had_graphs = cuda::may_be_capturing();
    const long before = replays();
    constexpr long kRounds = 2L * GraphCache::kLaunchesBeforeGraph;
    for (long round = 1; round <= kRounds; ++round) {
        const kit::Bytes image =
            kit::pattern(source.memory.size(), static_cast<std::uint64_t>(round));
        source.memory.write(image);
        if (round % 3 == 0) {
            copy(8 * round);
        } else if (kit::simulated()) {
            const kit::Failing once("cuLaunchKernel", 0, 1);
            EXPECT_THROW(copy(8 * round), Error);
        }
        copy(layout.size());
        const kit::Bytes arrived = target.memory.read();
        ASSERT_TRUE(std::equal(arrived.end() - 8, arrived.end(), image.end() - 8)) << round;
    }
    EXPECT_EQ(replays() - before > kRounds / 4, kit::simulated());
    EXPECT_EQ(cuda::may_be_capturing(), had_graphs);
}

TEST_F(Copying, OurGraphIsNotTakenForTheProgramsAfterAFailedCall) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const Placed source(Kind::device, bytes_at(0, 8), 0, 1);
    const Placed target(Kind::device, bytes_at(0, 8), 0, 2);
    const bool had_graphs = cuda::may_be_capturing();
    const kit::Failing once("cuStreamBeginCapture", 0, 1);
    const long destroyed = SIMULATED(cuSimCalls)("cuGraphExecDestroy");
    {
        Copier brief;
        for (unsigned round = 0; round < GraphCache::kLaunchesBeforeGraph; ++round) {
            brief.copy(source.buffer, 0, target.buffer, 0, 8);
        }
    }
    EXPECT_EQ(SIMULATED(cuSimCalls)("cuGraphExecDestroy"), destroyed + 1);
    EXPECT_STREQ(SIMULATED(cuSimFirstFailure)(), "cuStreamBeginCapture");
    EXPECT_EQ(cuda::may_be_capturing(), had_graphs);
}

TEST_F(Copying, WithoutTheirTableManyJobsGoInBatches) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const Layout layout = bytes_at(0, 3 * kBatchJobs + 1);
    const Placed source(Kind::device, layout, 0, 1);
    for (const char* call : {"cuMemAlloc", "cuMemcpyHtoDAsync"}) {
        Placed target(Kind::device, layout, 0, 2);
        std::vector<TicketPtr> tickets;
        for (std::int64_t i = 0; i < layout.size(); ++i) {
            const Source one{source.buffer.layout, kAnywhere, {i, i + 1}, {}};
            renew(tickets.emplace_back(), Route::local);
            copier.transfer(one, target.buffer, tickets.back());
        }
        {
            const kit::Failing list(call);
            copier.launch();
        }
        for (const TicketPtr& ticket : tickets) {
            while (!ticket->done()) {
                copier.progress();
            }
            EXPECT_TRUE(ticket->status().ok()) << call;
        }
        EXPECT_TRUE(kit::same_bytes(target.memory.read(), source.mirror)) << call;
    }
}

TEST_F(Copying, PlansAreUploadedOnceUntilTheTableStartsAgain) {
    constexpr std::size_t kWarm = kListedJobs / 2;
    const Layout layout = bytes_at(0, JobTable::kCapacity + kWarm);
    const Placed source(Kind::device, layout, 0, 1);
    Placed target(Kind::device, layout, 0, 2);
    std::vector<Plan> plans;
    for (std::int64_t i = 0; i < layout.size(); ++i) {
        const Source one{source.buffer.layout, kAnywhere, {i, i + 1}, {}};
        plans.push_back(copier.prepare({&one, 1}, target.buffer));
    }
    const auto uploads_for = [&](std::size_t count) {
        std::vector<Plan*> chosen;
        kit::Bytes expected = target.mirror;
        target.memory.write(expected);
        for (std::size_t i = 0; i < count; ++i) {
            chosen.push_back(&plans[i]);
            expected[i] = source.mirror[i];
        }
        const auto uploads = [] {
            return kit::simulated() ? SIMULATED(cuSimCalls)("cuMemcpyHtoDAsync") : 0;
        };
        const long before = uploads();
        TicketPtr ticket;
        renew(ticket, Route::local);
        for (copier.run(chosen, ticket); !ticket->done(); copier.progress()) {
        }
        const long made = uploads() - before;
        EXPECT_TRUE(kit::same_bytes(target.memory.read(), expected));
        return made;
    };
    const long once = kit::simulated() ? 1 : 0;
    EXPECT_EQ(uploads_for(kWarm), once);
    EXPECT_EQ(uploads_for(kWarm), 0);
    uploads_for(plans.size());
    EXPECT_EQ(uploads_for(kWarm), once);
}

TEST_F(Copying, AQueryThatFailsOnceDoesNotEndARunningKernel) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const Sample sample = sample_of(repeat(4 << 20, 2, bytes_at(0, 1)));
    const kit::Failing once("cuStreamQuery", 0, 1);
    EXPECT_TRUE(copies(sample, sample, {}));
    EXPECT_STREQ(SIMULATED(cuSimFirstFailure)(), "cuStreamQuery");
}

TEST_F(Copying, AKernelThatFaultsIsAnErrorAndNoHang) {
    NEEDS_SIMULATED_DRIVER("as a fault spoils a real GPU's context");
    const kit::OnGpu other(1);
    {
        const Placed source(Kind::device, bytes_at(0, 64), 0, 1);
        const Buffer stale = Placed(Kind::device, bytes_at(0, 1 << 22), 0, 2).buffer;
        const Status status = attempt([&] { copier.copy(source.buffer, 0, stale, 0, 64); });
        EXPECT_NE(status.cause.find("CUDA_ERROR_ILLEGAL_ADDRESS"), std::string::npos)
            << status.cause;
    }
    kit::check(cuDevicePrimaryCtxReset(1));
}

TEST(Source, NeverSpansAHoleOrTwoPlacesOfTheLayout) {
    const Layout layout = bytes_at(1000, 300);
    Source source{layout, {1000, 1100}, {0, 100}, {}};
    EXPECT_FALSE(source.absorb({layout, {1200, 1300}, {200, 300}, {}}));
    EXPECT_FALSE(source.absorb({layout.shifted(-100), {1100, 1200}, {200, 300}, {}}));
    EXPECT_TRUE(source.absorb({layout, {1100, 1200}, {100, 200}, {}}));
    EXPECT_EQ(source.window, (Range{1000, 1200}));
    EXPECT_EQ(source.stream, (Range{0, 200}));
}

TEST(Staging, ThePoolsKeepWithinTheBudget) {
    for (const std::int64_t budget : {8 << 20, 9'999'999, 64 << 20, 1 << 30}) {
        std::int64_t pinned = 0;
        std::int64_t device = 0;
        for (const Use use : {Use::sending, Use::receiving, Use::eager, Use::local}) {
            EXPECT_GE(pinned_share(budget, use).slabs, 2);
            pinned += pinned_share(budget, use).slabs * kChunkBytes;
        }
        for (const Use use : {Use::sending, Use::receiving}) {
            EXPECT_GE(device_share(budget, use).slabs, 1);
            device += device_share(budget, use).slabs * device_share(budget, use).slab_bytes;
        }
        EXPECT_LT(pinned, budget);
        EXPECT_LE(device, budget);
    }
}

TEST(Staging, IsBoundedAndComesBack) {
    StagingPool pool({kChunkBytes, 2});
    auto first = pool.try_lease(kChunkBytes);
    const auto second = pool.try_lease(kChunkBytes - 128);
    const auto small = pool.try_lease(100);
    ASSERT_TRUE(first && second && small);
    EXPECT_FALSE(pool.try_lease(1));
    first.reset();
    EXPECT_TRUE(pool.try_lease(kChunkBytes));
}

TEST(Staging, PeersThatGiveNothingBackLeaveSomeForTheNext) {
    StagingPool pool({kChunkBytes, 4});
    std::vector<Lease> leases;
    for (int peer = 0; peer < 8; ++peer) {
        Claim claim{1024, kChunkBytes, 0};
        while (auto lease = pool.try_claim(claim)) {
            claim.held += lease->size;
            leases.push_back(*std::move(lease));
        }
        EXPECT_GT(claim.held, 0) << peer;
    }
    std::ranges::sort(leases, {}, &Lease::data);
    for (std::size_t i = 1; i < leases.size(); ++i) {
        EXPECT_GE(leases[i].data, leases[i - 1].data + leases[i - 1].size);
    }
    leases.clear();
    EXPECT_EQ(pool.try_claim({1024, kChunkBytes, 0}).value().size, kChunkBytes);
}

}  // namespace
}  // namespace ucxvmm::exec
