// Buffers and plans are kept from one message to the next, and must never outlive their meaning.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "test/mpi/group.hpp"

namespace kit {
namespace {

using Warm = Pair;

TEST_F(Warm, ATypesHandleMayComeBackAsAnotherType) {
    Memory memory(Kind::device, 4 * kLarge);
    const Bytes image = pattern(memory.size(), 1);
    memory.write(image);
    for (int round = 0; round < 6; ++round) {
        const std::array places{0, kLarge / 2 + round, kLarge};
        const Type type =
            Type::make(MPI_Type_create_indexed_block, 3, kLarge / 4, places.data(), MPI_BYTE);
        const Array packed(Kind::device, {MPI_BYTE, 3 * kLarge / 4});
        EXPECT_EQ(sender ? MPI_Send(memory.data(), 1, type, peer, 0, comm) : receive(packed),
                  MPI_SUCCESS);
        EXPECT_TRUE(sender || packed.holds(pack_on_host(image.data(), type)));
    }
}

TEST_F(Warm, OneSendBufferGoesToManyPlaces) {
    const Type type = Type::strided(kLarge);
    std::vector<std::unique_ptr<Array>> arrays;
    for (int i = 0; i < (sender ? 1 : 12); ++i) {
        arrays.push_back(std::make_unique<Array>(Kind::device, type));
    }
    for (std::uint64_t round = 1; round < 40; ++round) {
        Array& array = *arrays[round % arrays.size()];
        array.refill(sender ? round : 0);
        EXPECT_EQ(sender ? send(array) : receive(array), MPI_SUCCESS);
        EXPECT_TRUE(array.holds(message_of(type, round)));
    }
}

// The sender learns that its message has arrived without any call of MPI's.
TEST_F(Warm, MemoryMayBeReplacedAfterAFreedSend) {
    if (best_route() != "direct") {
        GTEST_SKIP() << "needs a route on which the sender has nothing to do";
    }
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, 0, comm);
    const std::string arrived = testing::TempDir() + "ucxvmm-arrived-" + std::to_string(id);
    Array array(Kind::vmm, {MPI_BYTE, kLarge}, 1);
    EXPECT_EQ(sender ? send(array) : receive(array), MPI_SUCCESS);
    if (sender) {
        MPI_Request request = start_send(array);
        MPI_Request_free(&request);
        while (!std::filesystem::remove(arrived)) {
            std::this_thread::yield();
        }
        array.remap();
        array.refill(2);
        EXPECT_EQ(send(array), MPI_SUCCESS);
    } else {
        EXPECT_EQ(receive(array), MPI_SUCCESS);
        std::ofstream(arrived).close();
        EXPECT_EQ(receive(array), MPI_SUCCESS);
        EXPECT_TRUE(array.holds(message_of(array.type, 2)));
    }
}

TEST_F(Warm, StartallKeepsItsOrderAmongHostMessagesAndWildcards) {
    constexpr int kCount = 24;
    const int host_every = sender ? 3 : 5;
    const std::uint64_t factor = sender ? 1 : 0;
    const auto size_of = [](int i) { return i % 4 < 2 ? kSmall + 4 * i : kLarge + 4 * i; };
    std::vector<std::unique_ptr<Array>> arrays;
    std::vector<MPI_Request> requests(kCount);
    for (int i = 0; i < kCount; ++i) {
        const Kind kind = i % host_every == 0 ? Kind::host : Kind::device;
        const Array& array =
            *arrays.emplace_back(std::make_unique<Array>(kind, Type(MPI_BYTE, size_of(i))));
        sender
            ? MPI_Send_init(array.data(), size_of(i), MPI_BYTE, peer, 0, comm, requests.data() + i)
            : MPI_Recv_init(array.data(), size_of(i), MPI_BYTE, i % 2 == 0 ? peer : MPI_ANY_SOURCE,
                            i % 7 == 0 ? MPI_ANY_TAG : 0, comm, requests.data() + i);
    }
    for (std::uint64_t round = 1; round < 7; ++round) {
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            arrays[i]->refill(factor * (100 * round + i));
        }
        if (!sender && round % 2 == 0) {
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
            EXPECT_EQ(bytes_received(), size_of(0));
        }
        MPI_Startall(kCount, requests.data());
        EXPECT_EQ(MPI_Waitall(kCount, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            EXPECT_TRUE(arrays[i]->holds(message_of(arrays[i]->type, 100 * round + i))) << i;
        }
    }
    for (MPI_Request& request : requests) {
        MPI_Request_free(&request);
    }
}

class WarmCollectives : public Group {
  protected:
    // The same buffers three times, since the first call only shows them.
    void sum_shorts(Kind own, int count, int skip, bool in_place) {
        const auto values = [&](int first, int step) {
            const std::vector<int> ints = counting(first, count + skip + 1, step);
            return std::vector<std::uint16_t>(ints.begin(), ints.end());
        };
        Numbers in(values(0, 0), own);
        Numbers out(values(0, 0), own);
        for (int round = 0; round < 3; ++round) {
            in.set(values(rank() + round, 1));
            out.set(in.get());
            auto expected = values(ranks() * (ranks() - 1) / 2 + ranks() * round, ranks());
            const auto before = out.get();
            std::copy_n(before.begin(), skip, expected.begin());
            expected.back() = before.back();
            EXPECT_EQ(MPI_Allreduce(in_place ? MPI_IN_PLACE : in.data() + skip, out.data() + skip,
                                    count, MPI_UINT16_T, MPI_SUM, comm),
                      MPI_SUCCESS);
            EXPECT_TRUE(out.get() == expected) << own << ", " << count << " from " << skip;
        }
    }
};

TEST_F(WarmCollectives, AShortAllreduceTakesAnyLengthAlignmentAndMemory) {
    const Kind mixed = rank() == ranks() - 1 ? Kind::host : Kind::device;
    for (const Kind own : {Kind::device, Kind::vmm, Kind::pool, Kind::host, mixed}) {
        for (const int count : {1, 7, 513, 20'003}) {
            sum_shorts(own, count, 0, false);
            sum_shorts(own, count, 3, true);
        }
    }
}

}  // namespace
}  // namespace kit
