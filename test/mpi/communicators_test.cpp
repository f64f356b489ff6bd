// The communicators that MPICH treats apart: those between groups or from one, and
// those of streams.
#include <atomic>
#include <cstdlib>
#include <thread>

#include "test/mpi/group.hpp"

namespace kit {
namespace {

int sum_of_ones(MPI_Comm comm) {
    int sum = 1;
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    return sum;
}

using Merged = Group;

// Where its launcher has barriers of groups, MPICH 5.0 gives the second communicator the context of
// the first without telling the netmod.
TEST_F(Merged, OneFromAGroupInheritsNothingFromOneThatWasFreed) {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank() < 2 ? 0 : MPI_UNDEFINED, 0, &made);
    if (rank() < 2) {
        EXPECT_EQ(sum_of_ones(made), 2);
        MPI_Comm_free(&made);
    }
    MPI_Comm_group(comm, &all);
    MPI_Comm_create_from_group(all, "ucxvmm", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
    EXPECT_EQ(sum_of_ones(made), ranks());
    MPI_Comm_free(&made);
    MPI_Group_free(&all);
}

// Rank 1 gives its side of the intercommunicator the context that rank 0 has for `evens`.
TEST_F(Merged, AMergeLeavesOtherCommunicatorsAlone) {
    if (ranks() != 3) {
        GTEST_SKIP() << "needs three ranks";
    }
    MPI_Comm evens = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank() == 1 ? MPI_UNDEFINED : 0, 0, &evens);
    if (rank() != 1) {
        EXPECT_EQ(sum_of_ones(evens), 2);
    }
    if (rank() != 2) {
        MPI_Comm between = MPI_COMM_NULL;
        MPI_Comm merged = MPI_COMM_NULL;
        MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, 1 - rank(), 0, &between);
        MPI_Intercomm_merge(between, rank(), &merged);
        EXPECT_EQ(sum_of_ones(merged), 2);
        MPI_Comm_free(&merged);
        MPI_Comm_free(&between);
    }
    if (rank() != 1) {
        EXPECT_EQ(sum_of_ones(evens), 2);
        MPI_Comm_free(&evens);
    }
}

// In MPICH 5.0 the leaders wait for each other in a loop of their own.
TEST_F(Merged, AMessageArrivesWhileAnIntercommunicatorIsMade) {
    if (rank() > 1) {
        return;
    }
    const Array array(Kind::device, Type::strided(kLarge), rank() == 1 ? 1 : 0);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm between = MPI_COMM_NULL;
    if (rank() == 0) {
        MPI_Irecv(array.data(), 1, array.type, 1, 0, comm, &request);
    } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        MPI_Send(array.data(), 1, array.type, 0, 0, comm);
    }
    MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, 1 - rank(), 1, &between);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(array.holds(message_of(array.type, 1)));
    MPI_Comm_free(&between);
}

// The communicator of a stream of the host's, which has a VCI to itself.
class Streams : public testing::Test {
  protected:
    static constexpr int kCount = 100'000;

    void SetUp() override {
        ASSERT_EQ(MPIX_Stream_create(MPI_INFO_NULL, &stream), MPI_SUCCESS);
        MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    }

    void TearDown() override {
        MPI_Comm_free(&comm);
        MPIX_Stream_free(&stream);
    }

    [[nodiscard]] MPI_Request start_sum(const Numbers<int>& numbers) const {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallreduce(MPI_IN_PLACE, numbers.data(), kCount, MPI_INT, MPI_SUM, comm, &request);
        return request;
    }

    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
};

TEST_F(Streams, ABlockingCollectiveServesANonblockingOne) {
    const Numbers<int> summed(counting(0, kCount));
    const Numbers<int> spread(counting(rank(), kCount));
    MPI_Request request = start_sum(summed);
    if (rank() == 0) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Bcast(spread.data(), kCount, MPI_INT, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(summed.get(), counting(0, kCount, ranks()));
    EXPECT_EQ(spread.get(), counting(0, kCount));
}

// The VCI has no lock, so ThreadSanitizer sees it if another thread takes a step of the sum.
TEST_F(Streams, OtherThreadsLeaveItsCollectivesAlone) {
    std::atomic<bool> finished;
    std::thread other([&] {
        for (int found = 0; !finished;) {
            MPI_Iprobe(MPI_ANY_SOURCE, kUnusedTag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
    });
    for (int round = 0; round < 10; ++round) {
        const Numbers<int> summed(counting(0, kCount));
        MPI_Request request = start_sum(summed);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(summed.get(), counting(0, kCount, ranks()));
    }
    finished = true;
    other.join();
}

}  // namespace
}  // namespace kit
