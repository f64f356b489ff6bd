// After a failure at one rank, every rank returns, with the right result or an error. The next call
// is not disturbed.
#include <array>

#include "test/mpi/every_collective.hpp"

namespace kit {
namespace {

class FailedCollectives : public EveryCollective {
  protected:
    // A hole that is written shows as a result that is missing.
    void expect_result_or(int error, const std::string& cause) {
        const std::string text = text_of(error);
        EXPECT_TRUE(error == MPI_SUCCESS ? out_is_right()
                                         : text.find(cause) != std::string::npos ||
                                               text.find("on another rank") != std::string::npos)
            << text;
    }

    void with_holes(const Call& call) {
        const Reservation hole(kGranule);
        for (const int faulty : {0, ranks() - 1}) {
            for (const bool input : {true, false}) {
                SCOPED_TRACE(testing::Message()
                             << (input ? "input" : "output") << " of rank " << faulty);
                prepare(call);
                const bool here = rank() == faulty;
                const int error = call.make(here && input ? hole.data() : in(),
                                            here && !input ? hole.data() : out());
                expect_result_or(error, "not mapped");
                EXPECT_TRUE(!here || error == MPI_SUCCESS || class_of(error) == MPI_ERR_BUFFER)
                    << text_of(error);
            }
        }
        expect_success(call);
    }
};

TEST_F(FailedCollectives, WithAnUnmappedBuffer) {
    for_each(within_a_group(), [&](const Call& call) { with_holes(call); });
}

TEST_F(FailedCollectives, WithAnUnmappedBufferBetweenTwoGroups) {
    split_in_two();
    for_each(between_groups(), [&](const Call& call) { with_holes(call); });
}

TEST_F(FailedCollectives, LeaveOthersOnTheCommunicatorAlone) {
    const Reservation hole(kGranule);
    const Numbers<int> lost(counting(0, 10));
    const Numbers<int> kept(counting(0, 10, rank() == 0 ? 1 : 0));
    MPI_Request failing = MPI_REQUEST_NULL;
    std::array<MPI_Request, 2> others{};
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Ibcast(rank() == 0 ? hole.data() : static_cast<void*>(lost.data()), 10, MPI_INT, 0, comm,
               &failing);
    MPI_Ibcast(kept.data(), 10, MPI_INT, 0, comm, others.data());
    MPI_Comm_idup(comm, &copy, &others[1]);
    int sum = 1;
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    EXPECT_EQ(sum, ranks());
    EXPECT_EQ(MPI_Waitall(2, others.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
    EXPECT_TRUE(kept.get() == counting(0, 10));
    EXPECT_EQ(class_of(MPI_Wait(&failing, MPI_STATUS_IGNORE)),
              rank() == 0 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
    EXPECT_EQ(MPI_Barrier(copy), MPI_SUCCESS);
    MPI_Comm_free(&copy);
}

using CollectiveFaults = FailedCollectives;

TEST_F(CollectiveFaults, OfTheDriverGiveTheRightResultOrAnError) {
    NEEDS_SIMULATED_DRIVER("to fail its calls");
    std::array<int, 2> totals{};
    for_each(within_a_group(), [&](const Call& call) {
        for (const int faulty : {0, ranks() - 1}) {
            std::array any{1, 0};  // a fault, an error
            for (int skip = 0; any[0] != 0; ++skip) {
                SCOPED_TRACE(testing::Message() << "call " << skip << " of rank " << faulty);
                prepare(call);
                int error = MPI_SUCCESS;
                {
                    const Failing failing("*", skip, rank() == faulty ? 1 : 0);
                    error = call.make(in(), out());
                    any = {rank() == faulty && *SIMULATED(cuSimFirstFailure)() != '\0' ? 1 : 0,
                           error != MPI_SUCCESS ? 1 : 0};
                }
                expect_result_or(error, "CUDA_ERROR_UNKNOWN");
                MPI_Allreduce(MPI_IN_PLACE, any.data(), 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
                EXPECT_LE(any[1], any[0]);
                totals = {totals[0] + any[0], totals[1] + any[1]};
            }
        }
        expect_success(call);
    });
    EXPECT_GT(totals[1], 100);
    note((testing::Message() << "collectives on " << ranks() << " ranks: " << totals[0]
                             << " driver calls failed, of which " << totals[1] << " gave an error")
             .GetString());
}

}  // namespace
}  // namespace kit
