// Counts and strides that an int cannot hold, in the calls that MPICH carries out itself.
#include <climits>

#include "test/mpi/group.hpp"

namespace kit {
namespace {

constexpr MPI_Count kBeyond = MPI_Count{INT_MAX} + 9;

using LargeCounts = Group;

// MPICH's algorithms take a program's operation. This one adds the last elements alone.
TEST_F(LargeCounts, AReduceScatter) {
    MPI_Op add = MPI_OP_NULL;
    MPI_Op_create_c(
        // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
        [](void* in, void* inout, MPI_Count* count, MPI_Datatype*) {
            static_cast<std::uint8_t*>(inout)[*count - 1] +=
                static_cast<std::uint8_t*>(in)[*count - 1];
        },
        1, &add);
    const std::array<MPI_Count, 2> counts{kBeyond, 1};
    const Untouched from(kBeyond + 1);
    const Untouched to(kBeyond);
    from.data()[kBeyond - 1] = Bytes::value_type{1};
    from.data()[kBeyond] = Bytes::value_type{2};
    auto& last = to.data()[rank() == 0 ? kBeyond - 1 : 0];
    for (const Form each : {Form::blocking, Form::nonblocking}) {
        last = {};
        MPI_Request request = MPI_REQUEST_NULL;
        EXPECT_EQ(each == Form::blocking
                      ? MPI_Reduce_scatter_c(from.data(), to.data(), counts.data(), MPI_UINT8_T,
                                             add, comm)
                      : MPI_Ireduce_scatter_c(from.data(), to.data(), counts.data(), MPI_UINT8_T,
                                              add, comm, &request),
                  MPI_SUCCESS);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(static_cast<int>(last), rank() == 0 ? 2 : 4);
    }
    MPI_Op_free(&add);
}

TEST_F(LargeCounts, AnAccumulate) {
    const Untouched memory(kBeyond);
    memory.data()[kBeyond - 1] = Bytes::value_type{3};
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(memory.data(), rank() == 1 ? kBeyond : 0, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    if (rank() == 0) {
        MPI_Accumulate_c(memory.data(), kBeyond, MPI_UINT8_T, 1, 0, kBeyond, MPI_UINT8_T, MPI_SUM,
                         window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    EXPECT_EQ(static_cast<int>(memory.data()[kBeyond - 1]), rank() == 1 ? 6 : 3);
}

// The operation marks the last element of each call, and reads none.
TEST_F(LargeCounts, AnOperationThatCountsInIntsIsCalledOnParts) {
    static MPI_Count seen = 0;
    MPI_Op mark = MPI_OP_NULL;
    MPI_Op_create(
        // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
        [](void*, void* inout, int* count, MPI_Datatype*) {
            static_cast<std::int16_t*>(inout)[*count - 1] = -1;
            seen += *count;
        },
        1, &mark);
    const Untouched in(2 * kBeyond);
    const Untouched inout(2 * kBeyond);
    seen = 0;
    EXPECT_EQ(MPI_Reduce_local_c(in.data(), inout.data(), kBeyond, MPI_INT16_T, mark), MPI_SUCCESS);
    MPI_Op_free(&mark);
    EXPECT_EQ(seen, kBeyond);
    EXPECT_EQ(static_cast<int>(inout.data()[2 * kBeyond - 1]), 0xff);
}

// MPICH counts a stride in elements where it can.
TEST_F(LargeCounts, AVectorsStride) {
    const Type far = Type::make(MPI_Type_create_hvector_c, 3, 1, kBeyond + 1, MPI_INT);
    const Untouched memory(2 * kBeyond + 6);
    const Bytes given = pattern(12, 1);
    Bytes back(12);
    int position = 0;
    MPI_Unpack(given.data(), 12, &position, memory.data(), 1, far, comm);
    EXPECT_EQ(memory.data()[2 * kBeyond + 2], given[8]);
    position = 0;
    MPI_Pack(memory.data(), 1, far, back.data(), 12, &position, comm);
    EXPECT_EQ(back, given);
}

}  // namespace
}  // namespace kit
