// Calls in which MPICH makes a copy and would drop its error.
#include "test/mpi/group.hpp"
#include "test/mpi/window.hpp"

namespace kit {
namespace {

class FailedCopies : public Pair {
  protected:
    static void expect_unmapped(int error) {
        EXPECT_EQ(class_of(error), MPI_ERR_BUFFER);
        EXPECT_NE(text_of(error).find("not mapped"), std::string::npos) << text_of(error);
    }

    // Returns the error of the closing fence.
    static int between_fences(MPI_Win window, const std::function<int()>& access) {
        EXPECT_EQ(MPI_Win_fence(0, window), MPI_SUCCESS);
        EXPECT_EQ(access(), MPI_SUCCESS);
        return MPI_Win_fence(0, window);
    }

    int start_and_wait(MPI_Request request) {
        MPI_Start(&request);
        if (sender) {
            MPI_Pready(0, request);
        }
        return wait(request);
    }

    Reservation hole{kGranule};
    const int other = rank() ^ 1;
};

TEST_F(FailedCopies, AtTheTargetOfAnAccumulateReachItsOrigin) {
    const Window window(hole.data(), sizeof(int));
    const int one = 1;
    int result = -1;
    const auto fetch = [&] {
        return MPI_Fetch_and_op(&one, &result, MPI_INT, other, 0, MPI_SUM, window);
    };
    for (const int target : {other, rank()}) {
        expect_unmapped(between_fences(window, [&] {
            return MPI_Accumulate(&one, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
        }));
    }
    expect_unmapped(between_fences(window, fetch));
    expect_unmapped(between_fences(window, [&] {
        return MPI_Compare_and_swap(&one, &one, &result, MPI_INT, other, 0, window);
    }));
    EXPECT_EQ(result, -1);

    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    MPI_Rget_accumulate(&one, 1, MPI_INT, &result, 1, MPI_INT, other, 0, 1, MPI_INT, MPI_SUM,
                        window, &request);
    expect_unmapped(wait(request));
    expect_unmapped(MPI_Win_unlock_all(window));

    MPI_Barrier(comm);
    hole.map(0, kGranule, Kind::vmm);
    copy(hole.data(), &one, sizeof(one));
    EXPECT_EQ(between_fences(window, fetch), MPI_SUCCESS);
    EXPECT_EQ(result, 1);
}

TEST_F(FailedCopies, AtTheOriginOfAnAccumulateLeaveTheWindowAlone) {
    NEEDS_SIMULATED_DRIVER("to fail a launch");
    int sum = 5;
    const Window window(&sum, sizeof(sum));
    const Numbers one(std::vector{1});
    const int error = between_fences(window, [&] {
        const Failing failing("cuLaunchKernel");
        return MPI_Accumulate(one.data(), 1, MPI_INT, other, 0, 1, MPI_INT, MPI_REPLACE, window);
    });
    EXPECT_NE(text_of(error).find("Launch"), std::string::npos);
    EXPECT_EQ(sum, 5);
}

TEST_F(FailedCopies, OfAPartitionedMessageFailOnlyThatStart) {
    for (const bool at_sender : {true, false}) {
        const bool faulty = sender == at_sender;
        const Numbers number(std::vector{sender ? 1 : 0});
        void* data = faulty ? static_cast<void*>(hole.data()) : number.data();
        MPI_Request request = MPI_REQUEST_NULL;
        sender ? MPI_Psend_init(data, 1, 1, MPI_INT, peer, 0, comm, MPI_INFO_NULL, &request)
               : MPI_Precv_init(data, 1, 1, MPI_INT, peer, 0, comm, MPI_INFO_NULL, &request);
        EXPECT_EQ(class_of(start_and_wait(request)),
                  sender && !at_sender ? MPI_SUCCESS : MPI_ERR_BUFFER);
        EXPECT_EQ(number.get()[0], sender ? 1 : 0);

        hole.map(0, kGranule, Kind::vmm);
        copy(hole.data(), number.data(), sizeof(int));
        EXPECT_EQ(start_and_wait(request), MPI_SUCCESS);
        int got = 0;
        copy(&got, data, sizeof(got));
        EXPECT_EQ(got, 1);
        MPI_Request_free(&request);
        hole.unmap(0);
    }
}

TEST_F(FailedCopies, InACommunicatorOfOneRankAreReturned) {
    MPI_Comm alone = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank(), 0, &alone);
    int number = 1;
    const int one = 1;
    const int zero = 0;
    expect_unmapped(MPI_Allreduce(hole.data(), &number, 1, MPI_INT, MPI_SUM, alone));
    expect_unmapped(MPI_Reduce(&one, hole.data(), 1, MPI_INT, MPI_SUM, 0, alone));
    expect_unmapped(MPI_Allgatherv(&one, 1, MPI_INT, hole.data(), &one, &zero, MPI_INT, alone));
    expect_unmapped(MPI_Alltoall(&one, 1, MPI_INT, hole.data(), 1, MPI_INT, alone));
    MPI_Request request = MPI_REQUEST_NULL;
    expect_unmapped(MPI_Iallreduce(hole.data(), &number, 1, MPI_INT, MPI_SUM, alone, &request));
    expect_unmapped(
        MPI_Sendrecv(&one, 1, MPI_INT, 0, 0, hole.data(), 1, MPI_INT, 0, 0, alone, &status));
    MPI_Isend(hole.data(), 1, MPI_INT, 0, 0, alone, &request);
    expect_unmapped(MPI_Recv(&number, 1, MPI_INT, 0, 0, alone, &status));
    wait(request);
    EXPECT_EQ(number, 1);
    MPI_Comm_free(&alone);
}

}  // namespace
}  // namespace kit
