// One-sided calls with host memory at both ends, where MPICH's own netmod goes wrong.
#include <thread>

#include "test/mpi/windows.hpp"

namespace kit {
namespace {

class HostWindows : public Windows {
  protected:
    // The first rank reaches into the second's window, while that one is slow to serve it.
    void with_a_late_target(MPI_Win window, const std::function<void()>& access) const {
        MPI_Win_lock_all(0, window);
        MPI_Barrier(comm);
        if (rank() == 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
            access();
        } else {
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
        }
        MPI_Win_unlock_all(window);
        MPI_Barrier(comm);
    }
};

TEST_F(HostWindows, TheFirstPartOfASharedWindowOfOneRankIsItsOwn) {
    void* own = nullptr;
    void* first = nullptr;
    MPI_Aint size = 0;
    int unit = 0;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate_shared(kSmall, 4, MPI_INFO_NULL, MPI_COMM_SELF, static_cast<void*>(&own),
                            &window);
    MPI_Win_shared_query(window, MPI_PROC_NULL, &size, &unit, static_cast<void*>(&first));
    EXPECT_EQ(first, own);
    EXPECT_EQ(size, kSmall);
    MPI_Win_free(&window);
}

TEST_F(HostWindows, ARequestOfATypeWithGapsCompletesWithItsData) {
    const Type plain(MPI_BYTE, kLarge);
    for (const auto& [here, there] :
         {std::pair{plain, Type::strided(kLarge)}, {Type::strided(kLarge), plain}}) {
        const Array exposed(Kind::host, there, seed(rank()));
        Array mine(Kind::host, here);
        const Window window(exposed);
        MPI_Request request = MPI_REQUEST_NULL;
        with_a_late_target(window, [&] {
            const Type& type = exposed.type;
            MPI_Rget(mine.data(), mine.type.count, mine.type, 1, 0, type.count, type, window,
                     &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            EXPECT_TRUE(mine.holds(message_of(type, seed(1))));
            mine.refill(20);
            MPI_Rput(mine.data(), mine.type.count, mine.type, 1, 0, type.count, type, window,
                     &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            mine.refill(21);
        });
        EXPECT_TRUE(rank() != 1 || exposed.holds(message_of(mine.type, 20)));
    }
}

TEST_F(HostWindows, TheReceivingEndMayBeTheLonger) {
    for (const Type& shorter : {Type(MPI_BYTE, kSmall), Type::strided(kSmall), Type(MPI_BYTE, 0)}) {
        const Array exposed(Kind::host, {MPI_BYTE, 2 * kSmall}, seed(rank()));
        const Array from(Kind::host, shorter, 20);
        const Array back(Kind::host, exposed.type);
        const Window window(exposed);
        EXPECT_EQ(during(Epoch::fence, window, [&] { return put(from, exposed.type, window); }),
                  MPI_SUCCESS);
        EXPECT_TRUE(exposed.holds(from.packed()));
        const Type there(MPI_BYTE, static_cast<int>(shorter.bytes()));
        EXPECT_EQ(during(Epoch::fence, window, [&] { return get(back, there, window); }),
                  MPI_SUCCESS);
        EXPECT_TRUE(back.holds(from.packed()));
    }
}

TEST_F(HostWindows, ALocalFlushCompletesAGetThatAPutFollows) {
    std::array<int, 2> exposed{7, 0};
    const Window window(exposed.data(), sizeof(exposed), sizeof(int));
    const int one = 1;
    for (const bool of_all : {false, true}) {
        int seen = 0;
        with_a_late_target(window, [&] {
            MPI_Get(&seen, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
            MPI_Put(&one, 1, MPI_INT, 1, 1, 1, MPI_INT, window);
            of_all ? MPI_Win_flush_local_all(window) : MPI_Win_flush_local(1, window);
            EXPECT_EQ(seen, 7);
        });
    }
}

TEST_F(HostWindows, ALockIsGivenUpAfterOneThatWasNotChecked) {
    int exposed = 0;
    const Window window(&exposed, sizeof(exposed));
    for (const int assertion : std::array<int, 3>{MPI_MODE_NOCHECK, 0, 0}) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, assertion, window);
        const int one = 1;
        MPI_Accumulate(&one, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_unlock(next, window);
    }
    MPI_Barrier(comm);
    EXPECT_EQ(exposed, 3);
}

TEST_F(HostWindows, ALoopOfRequestsOnTheOwnPartServesOtherRanks) {
    int flag = 0;
    const Window window(&flag, sizeof(flag));
    const int one = 1;
    int seen = 0;
    MPI_Win_lock_all(0, window);
    MPI_Barrier(comm);
    if (rank() == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, window);
    } else if (rank() == 0) {
        for (const double deadline = MPI_Wtime() + 10; seen == 0 && MPI_Wtime() < deadline;) {
            MPI_Request look = MPI_REQUEST_NULL;
            MPI_Rget(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window, &look);
            MPI_Wait(&look, MPI_STATUS_IGNORE);
        }
        EXPECT_EQ(seen, 1);
    }
    MPI_Win_unlock_all(window);
}

}  // namespace
}  // namespace kit
