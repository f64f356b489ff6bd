// Memory from every allocator, freed, remapped, scarce and huge.
#include <list>
#include <utility>

#include "test/mpi/fixture.hpp"
#include "test/support/limit.hpp"

namespace kit {
namespace {

class Allocators : public Pair {
  protected:
    // Plain bytes between two addresses that the test provides.
    void exchange_at(std::uint8_t* data, int bytes, std::uint64_t seed, const std::string& route) {
        const Bytes message = pattern(static_cast<std::size_t>(bytes), seed);
        Bytes received(message.size());
        copy(data, sender ? message.data() : received.data(), message.size());
        const Traffic traffic;
        EXPECT_EQ(sender ? MPI_Send(data, bytes, MPI_BYTE, peer, 0, comm)
                         : MPI_Recv(data, bytes, MPI_BYTE, peer, 0, comm, &status),
                  MPI_SUCCESS);
        EXPECT_EQ(sender ? traffic.sent() : traffic.received(), route);
        copy(received.data(), data, received.size());
        EXPECT_TRUE(same_bytes(received, message));
    }
};

TEST_F(Allocators, WhatCannotBeExportedStaysOnTheDevice) {
    for (const Kind kind :
         {Kind::vmm_private, Kind::pool, Kind::own_pool, Kind::own_pool, Kind::managed}) {
        exchange({kind, Type::strided(kSmall)}, {kind, Type::strided(kSmall, 20)}, "eager");
        const Type large = Type::strided(kManyChunks, 200);
        exchange({kind, large}, {kind, large}, staged_route());
        exchange({Kind::device, large}, {kind, large}, best_route());
    }
}

// Each of these follows a relayed message, so its first piece is packed before it is matched.
TEST_F(Allocators, APiecePackedAheadMayTurnOutUnwanted) {
    const End pool{Kind::pool, Type::strided(kLarge)};
    for (const End& to : {End{Kind::host, pool.type}, End{Kind::device, {MPI_BYTE, kSmall}},
                          End{Kind::device, {MPI_BYTE, 0}}}) {
        exchange(pool, pool, staged_route());
        const Array array(sender ? pool.kind : to.kind, sender ? pool.type : to.type,
                          sender ? 1 : 0);
        const bool fits = sender || to.kind == Kind::host;
        EXPECT_EQ(class_of(sender ? send(array) : receive(array)),
                  fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
        EXPECT_TRUE(array.holds(message_of(pool.type, 1)));
    }
}

TEST_F(Allocators, UnmatchedSendsDoNotHoldUpALaterOne) {
    const End pool{Kind::pool, {MPI_BYTE, 17 << 20}};
    exchange(pool, pool, staged_route());
    const Array array(pool.kind, pool.type, sender ? 1 : 0);
    std::vector<MPI_Request> requests;
    for (int tag = 0; tag < 4 && sender; ++tag) {
        requests.push_back(start_send(array, tag));
    }
    for (int tag = 3; tag >= 0; --tag) {
        EXPECT_EQ(sender ? wait(requests.data()[tag]) : receive(array, tag), MPI_SUCCESS);
    }
    EXPECT_TRUE(array.holds(message_of(pool.type, 1)));
}

TEST_F(Allocators, AManagedPool) {
    if (!has_managed_pools()) {
        GTEST_SKIP() << "needs CUDA 13";
    }
    for (const Type& type : {Type::strided(kLarge), Type(MPI_BYTE, kLarge)}) {
        exchange({Kind::managed_pool, type}, {Kind::managed_pool, type}, staged_route());
    }
}

TEST_F(Allocators, TheRelayCarriesMoreThanItsStagingHolds) {
    const Type type = Type::strided(70'000'000, 4000);
    exchange({Kind::pool, type}, {Kind::device, type}, staged_route());
}

TEST_F(Allocators, ExportableHandlesGoDirectInOneLaunch) {
    const Type type = Type::strided(kManyChunks, 200);
    for (const Kind to : {Kind::vmm, Kind::device}) {
        const Traffic traffic;
        exchange({Kind::vmm, type}, {to, type}, best_route());
        EXPECT_LE(traffic.on("direct").launches, 1U);
    }
}

TEST_F(Allocators, VmmWithOnlyAFabricHandleGoesDirect) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    properties.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(8);
    CUmemGenericAllocationHandle handle = 0;
    if (cuMemCreate(&handle, kGranule, &properties, 0) != CUDA_SUCCESS) {
        GTEST_SKIP() << "needs an IMEX channel";
    }
    check(cuMemRelease(handle));
    Reservation range(2 * kGranule);
    for (const std::uint64_t seed : {1U, 2U, 3U}) {
        range.map(0, kGranule, properties);
        range.map(kGranule, kGranule, properties);
        std::optional<Failing> refused;
        if (seed == 3 && simulated()) {
            refused.emplace("cuMemImportFromShareableHandle");
        }
        exchange_at(range.data() + 100, 3 * kGranule / 2, seed,
                    refused ? staged_route() : best_route());
        range.unmap(0);
        range.unmap(kGranule);
    }
}

TEST_F(Allocators, TheCpuNeverTouchesHostLocatedVmm) {
    exchange({Kind::vmm_host, {MPI_BYTE, 8}}, {Kind::vmm_host, {MPI_BYTE, 8}}, "eager");
    for (const Type& type : {Type(MPI_BYTE, 4 << 20), Type::strided(kLarge)}) {
        exchange({Kind::vmm_host, type}, {Kind::vmm_host, type}, staged_route());
    }
    Memory numbers(Kind::vmm_host, 4);
    numbers.write({1, 2, 3, 4});
    MPI_Allreduce(MPI_IN_PLACE, numbers.data(), 4, MPI_UINT8_T, MPI_SUM, comm);
    EXPECT_EQ(numbers.read(), (Bytes{2, 4, 6, 8}));
}

TEST_F(Allocators, OneRangeOfHandlesOnTheDeviceAndOnTheHost) {
    Reservation range(3 * kGranule);
    range.map(0, kGranule, Kind::vmm);
    range.map(kGranule, kGranule, Kind::vmm_host);
    range.map(2 * kGranule, kGranule, Kind::vmm);
    exchange_at(range.data() + 100, 2 * kGranule, 1, staged_route());
}

TEST_F(Allocators, AHandleThatReachesIntoTheNextReservation) {
    constexpr std::size_t kSize = 512 * kGranule;
    std::list<Reservation> reservations;
    const auto adjacent = [&] {
        return reservations.size() > 1 &&
               std::next(reservations.rbegin())->data() + kSize == reservations.back().data();
    };
    // On a GPU they may come in falling order.
    for (int i = 0; i < 8; ++i) {
        reservations.emplace_back(kSize);
    }
    reservations.sort([](const auto& a, const auto& b) { return a.data() < b.data(); });
    while (reservations.size() > 1 && !adjacent()) {
        reservations.pop_back();
    }
    ASSERT_TRUE(adjacent());
    Reservation& first = *std::next(reservations.rbegin());
    first.map(kSize - kGranule, 2 * kGranule, Kind::vmm);
    exchange_at(first.data() + kSize - kLarge / 2, kLarge, 1, staged_route());
    exchange_at(first.data() + kSize + kSmall, kLarge, 2, staged_route());
    first.unmap(kSize - kGranule);
}

TEST_F(Allocators, AnotherSizeAtTheSameAddressGivesFreshBytes) {
    std::uint64_t seed = 0;
    for (const int bytes : {3'000'000, 4'000'000, 3'000'000, kLarge, 2 * kLarge, kLarge}) {
        for (const std::size_t offset : {0U, 128U}) {
            const Memory memory(Kind::device, static_cast<std::size_t>(bytes) + offset);
            exchange_at(memory.data() + offset, bytes, ++seed, best_route());
        }
    }
}

TEST_F(Allocators, ANewHandleInAnOldOnesPlaceGivesFreshBytes) {
    Reservation range(3 * kGranule);
    range.map(0, kGranule, Kind::vmm);
    for (std::uint64_t round = 0; round < 4; ++round) {
        range.map(kGranule, (1 + round % 2) * kGranule, Kind::vmm);
        exchange_at(range.data() + kGranule - kLarge, 2 * kLarge, round, best_route());
        range.unmap(kGranule);
    }
}

TEST_F(Allocators, AnExportThatFailedOnceIsTriedAgain) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const Memory memory(Kind::vmm, kLarge, 2 * kGranule);
    const Failing once("cuMemExportToShareableHandle", 0, 1);
    exchange_at(memory.data(), kLarge / 4, 1, staged_route());
    exchange_at(memory.data(), kLarge / 4, 2, best_route());
}

TEST_F(Allocators, EachFailureFallsToTheNextRoute) {
    NEEDS_SIMULATED_DRIVER("to fail a call");
    const End vmm{Kind::vmm, Type::strided(kLarge)};
    for (const char* call : {"cuMemRetainAllocationHandle", "cuMemExportToShareableHandle",
                             "cuMemImportFromShareableHandle"}) {
        const Failing failing(call);
        exchange(vmm, vmm, staged_route());
    }
    const End device{Kind::device, vmm.type};
    for (const char* call : {"cuIpcGetMemHandle", "cuIpcOpenMemHandle"}) {
        const Failing failing(call, 0, 1);
        exchange(device, device, staged_route());
    }
    const bool here = !sender && best_route() == "direct";
    {
        const Failing direct_launch("cuLaunchKernel", 0, here ? 1 : 0);
        exchange(device, device, staged_route());
    }
    const Failing direct_and_relayed_launch("cuLaunchKernel", 0, here ? 2 : 0);
    exchange(device, device, "pipeline");
}

// These take seconds each, so fewer suites run them.
using Large = Allocators;

TEST_F(Large, FreedMemoryComesBack) {
    constexpr std::size_t kFirst = std::size_t{256} << 20;
    for (const Kind kind : {Kind::device, Kind::vmm}) {
        exchange({kind, {MPI_BYTE, kLarge}}, {kind, {MPI_BYTE, kLarge}}, best_route());
        MPI_Barrier(comm);
        const std::int64_t before = device_bytes();
        for (std::size_t round = 0; round < 60; ++round) {
            const std::size_t size = sender ? kFirst + round * kGranule : kGranule;
            {
                const Memory memory(kind, size, size);
                exchange_at(memory.data(), kLarge, round, best_route());
            }
            MPI_Barrier(comm);
            // A handle and its twin across the seam, of this round and perhaps the last.
            EXPECT_TRUE(!sender || std::cmp_less(device_bytes() - before, 4 * size + 32 * kGranule))
                << kind << " round " << round;
            MPI_Barrier(comm);
        }
        int lost = 1;
        for (int attempt = 0; attempt < 1000 && lost != 0; ++attempt) {
            usleep(5'000);
            lost = static_cast<int>(std::cmp_greater(device_bytes() - before, kFirst / 2));
            MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_INT, MPI_MAX, comm);
        }
        EXPECT_EQ(lost, 0) << kind;
    }
}

TEST_F(Large, MoreAllocationsInFlightThanTheCacheHolds) {
    constexpr std::size_t kCount = 4200;
    std::list<Array> arrays;
    std::vector<MPI_Request> requests;
    requests.reserve(kCount);
    const Traffic traffic;
    for (std::size_t i = 0; i < kCount; ++i) {
        arrays.emplace_back(Kind::device, Type(MPI_BYTE, 8200), sender ? 1 + i : 0);
        requests.push_back(sender ? start_send(arrays.back()) : MPI_REQUEST_NULL);
    }
    MPI_Barrier(comm);
    std::size_t i = 0;
    for (const Array& array : arrays) {
        EXPECT_EQ(sender ? wait(requests[i]) : receive(array), MPI_SUCCESS);
        EXPECT_TRUE(array.holds(message_of(array.type, ++i)));
    }
    EXPECT_EQ(traffic.on(best_route()).sent_messages + traffic.on(best_route()).received_messages,
              kCount);
}

TEST_F(Large, TwoThousandHandlesUnderALimitOf1024Files) {
    constexpr int kHandles = 2000;
    const Limit limit(RLIMIT_NOFILE, 1024);
    const Array packed(Kind::device, {MPI_BYTE, kHandles * 64}, sender ? 1 : 0);
    const std::int64_t files = open_files();
    const Traffic traffic;
    if (sender) {
        const Memory spread(Kind::vmm, kHandles * kGranule);
        const Type type = Type::make(MPI_Type_create_hvector, kHandles, 64, kGranule, MPI_BYTE);
        int position = 0;
        MPI_Unpack(packed.data(), kHandles * 64, &position, spread.data(), 1, type, comm);
        EXPECT_EQ(MPI_Send(spread.data(), 1, type, peer, 0, comm), MPI_SUCCESS);
    } else {
        EXPECT_EQ(receive(packed), MPI_SUCCESS);
        EXPECT_EQ(traffic.received(), best_route());
    }
    EXPECT_LT(open_files(), files + 10);
    EXPECT_TRUE(packed.holds(message_of(packed.type, 1)));
}

// The source is one block over and over, of a length that divides no power of two.
TEST_F(Large, FiveGibibytesInOneMessage) {
    constexpr MPI_Count kBlock = 3'000'016;
    constexpr MPI_Count kCopies = 1790;
    constexpr MPI_Count kBytes = kBlock * kCopies;
    const Bytes block = pattern(kBlock, 1);
    Memory memory(Kind::device, sender ? kBlock : kBytes + 16);
    if (sender) {
        memory.write(block);
        const Type again = Type::make(MPI_Type_create_hvector_c, kCopies, kBlock, 0, MPI_BYTE);
        EXPECT_EQ(MPI_Send_c(memory.data(), 1, again, peer, 0, comm), MPI_SUCCESS);
        return;
    }
    copy(memory.data() + kBytes, block.data(), 16);
    EXPECT_EQ(MPI_Recv_c(memory.data(), kBytes, MPI_BYTE, peer, 0, comm, &status), MPI_SUCCESS);
    EXPECT_EQ(bytes_received(), std::size_t{kBytes});
    Bytes seen(kBlock);
    for (const MPI_Count at : {MPI_Count{0}, MPI_Count{1} << 31, MPI_Count{1} << 32, kBytes - 1}) {
        copy(seen.data(), memory.data() + at / kBlock * kBlock, kBlock);
        EXPECT_TRUE(same_bytes(seen, block)) << "around byte " << at;
    }
    copy(seen.data(), memory.data() + kBytes, 16);
    EXPECT_TRUE(same_bytes(seen, block)) << "past the end";
}

// Soft-RoCE moves memory that is registered on demand correctly only in whole pages.
class Verbs : public Allocators {};

TEST_F(Verbs, F5_ManagedMemoryCrossesTheNicUnpinned) {
    const char* expected = std::getenv("EXPECT_MANAGED_ROUTE");
    if (expected == nullptr) {
        GTEST_SKIP() << "needs the rdma suite's guest";
    }
    constexpr int kBytes = 8 << 20;
    const Memory memory(Kind::managed, kBytes);
    const std::int64_t before = pinned_bytes();
    exchange_at(memory.data(), kBytes, 1, expected);
    // UCX's own buffers and our staging may be pinned, but they are smaller.
    EXPECT_LT(pinned_bytes() - before, expected == std::string("zero-copy") ? kBytes / 4 : kBytes);
}

}  // namespace
}  // namespace kit
