// MPI-IO in the host's own representation.
#include <deque>
#include <thread>

#include "test/mpi/files.hpp"

namespace {
int syncs = 0;
}  // namespace

// Stands in for the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's is reserved
extern "C" int fsync(int descriptor) {
    ++syncs;
    return fdatasync(descriptor);
}

namespace kit {
namespace {

TEST_F(FileCollectives, Independent) {
    in_each_layout(ACCESS(MPI_File_write(file, data, count, type, &status)),
                   ACCESS(PMPI_File_read_at(file, 0, data, count, type, &status)));
}

TEST_F(FileCollectives, Collective) {
    in_each_layout(ACCESS(PMPI_File_write_at_all(file, 0, data, count, type, &status)),
                   ACCESS(MPI_File_read_all_c(file, data, count, type, &status)));
}

TEST_F(FileCollectives, Nonblocking) {
    in_each_layout(ACCESS(finish(MPI_File_iwrite_at(file, 0, data, count, type, &request))),
                   ACCESS(finish(MPI_File_iread(file, data, count, type, &request))));
}

TEST_F(FileCollectives, NonblockingAndCollective) {
    in_each_layout(ACCESS(finish(MPI_File_iwrite_all(file, data, count, type, &request))),
                   ACCESS(finish(MPI_File_iread_at_all(file, 0, data, count, type, &request))));
}

TEST_F(FileCollectives, TheTypeOfANonblockingCallMayBeFreedAtOnce) {
    const auto with_duplicate = [&](MPI_Datatype type, const auto& start) {
        MPI_Type_dup(type, &type);
        const int error = start(type);
        MPI_Type_free(&type);
        return finish(error);
    };
    kind = Kind::host;
    bytes = 20'000;
    there_and_back(
        ACCESS(with_duplicate(
            type, [&](auto own) { return MPI_File_iwrite_all(file, data, count, own, &request); })),
        ACCESS(with_duplicate(
            type, [&](auto own) { return MPI_File_iread_all(file, data, count, own, &request); })),
        Type::strided(bytes), 100);
}

// The ranks test in different orders, and a blocking call comes between the starts and the tests.
TEST_F(FileCollectives, SeveralNonblockingCollectivesMayBeUnderWay) {
    constexpr int kCalls = 4;
    constexpr int kPiece = 1000;
    for (const bool interleaved : {true, false}) {
        std::deque<Array> from;
        std::deque<Array> back;
        for (int i = 0; i < kCalls; ++i) {
            const Type type(MPI_BYTE, interleaved ? 20 * kPiece : kPiece);
            const Kind each = i % 2 == 0 ? Kind::host : Kind::device;
            from.emplace_back(each, type, rank() * kCalls + i + 1);
            back.emplace_back(each, type);
        }
        const auto move_all = [&](const std::deque<Array>& arrays, auto start, auto blocking) {
            std::vector<MPI_Request> requests(kCalls, MPI_REQUEST_NULL);
            for (std::size_t i = 0; i < kCalls; ++i) {
                const int count = arrays[i].type.count;
                EXPECT_EQ(i == 1 ? blocking(file, arrays[i].data(), count, MPI_BYTE, &status)
                                 : start(file, arrays[i].data(), count, MPI_BYTE, &requests[i]),
                          MPI_SUCCESS);
            }
            if (rank() == 0) {
                std::ranges::reverse(requests);
            }
            for (int over = 0; over == 0;) {
                ASSERT_EQ(MPI_Testall(kCalls, requests.data(), &over, MPI_STATUSES_IGNORE),
                          MPI_SUCCESS);
            }
            MPI_Offset position = 0;
            MPI_File_get_position(file, &position);
            EXPECT_EQ(position, kCalls * arrays[0].type.count);
        };
        share(kPiece);
        move_all(from, MPI_File_iwrite_all, MPI_File_write_all);
        EXPECT_EQ(contents().size(), from[0].type.bytes() * kCalls * ranks());
        MPI_File_seek(file, 0, MPI_SEEK_SET);
        move_all(back, MPI_File_iread_all, MPI_File_read_all);
        for (std::size_t i = 0; i < kCalls; ++i) {
            EXPECT_TRUE(back[i].holds(from[i].packed())) << "call " << i;
        }
    }
}

TEST_F(FileCollectives, NonblockingCollectivesThatDoNotInterleaveNeedNoOtherRanksTest) {
    const Array from(Kind::device, Type(MPI_BYTE, kSmall), 1);
    std::array<MPI_Request, 2> requests{};
    for (MPI_Offset at = MPI_Offset{rank()} * kSmall; MPI_Request & each : requests) {
        MPI_File_iwrite_at_all(file, at, from.data(), kSmall, MPI_BYTE, &each);
        at += MPI_Offset{ranks()} * kSmall;
    }
    for (int turn = 0; turn < ranks(); ++turn) {
        if (turn == rank()) {
            EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
        }
        MPI_Barrier(comm);
    }
    EXPECT_EQ(std::ssize(contents()), 2 * ranks() * kSmall);
}

// One rank waits for its request, and the others for that rank.
TEST_F(FileCollectives, NonblockingCollectivesThatInterleaveMoveInAnyCall) {
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, comm, &window);
    const std::array<std::function<void()>, 3> meetings{
        [&] {
            const int next = rank() + 1 < ranks() ? rank() + 1 : MPI_PROC_NULL;
            MPI_Recv(nullptr, 0, MPI_BYTE, rank() > 0 ? rank() - 1 : MPI_PROC_NULL, 0, comm,
                     MPI_STATUS_IGNORE);
            MPI_Send(nullptr, 0, MPI_BYTE, next, 0, comm);
        },
        [&] { MPI_Barrier(comm); }, [&] { MPI_Win_fence(0, window); }};
    bytes = 20'000;
    kind = kind_for(rank());
    for (const auto& meet : meetings) {
        const auto finish_around_meeting = [&](int error) {
            if (rank() == 0) {
                error = finish(error);
            }
            meet();
            return rank() == 0 ? error : finish(error);
        };
        there_and_back(
            ACCESS(finish_around_meeting(MPI_File_iwrite_all(file, data, count, type, &request))),
            ACCESS(finish_around_meeting(MPI_File_iread_all(file, data, count, type, &request))),
            Type::strided(bytes), 100);
    }
    MPI_Win_free(&window);
}

// MPICH polls while it holds the lock of its schedules, to complete the new communicator.
TEST_F(FileCollectives, NonblockingCollectivesMayBeUnderWayBesideADuplication) {
    const Array from(Kind::host, Type(MPI_BYTE, 20'000), 1);
    share(100);
    MPI_File_set_info(file, Hints({{"cb_buffer_size", "1000"}, {"cb_nodes", "1"}}));
    MPI_File_iwrite_all(file, from.data(), from.type.count, MPI_BYTE, &request);
    for (int round = 0; round < 100; ++round) {
        MPI_Comm copy = MPI_COMM_NULL;
        MPI_Request copying = MPI_REQUEST_NULL;
        MPI_Comm_idup(comm, &copy, &copying);
        ASSERT_EQ(MPI_Wait(&copying, MPI_STATUS_IGNORE), MPI_SUCCESS);
        MPI_Comm_free(&copy);
    }
    EXPECT_EQ(finish(MPI_SUCCESS), MPI_SUCCESS);
    EXPECT_EQ(contents().size(), from.type.bytes() * ranks());
}

TEST_F(FileCollectives, ASyncStoresWhatANonblockingCallHasWritten) {
    const Array from(Kind::host, Type(MPI_BYTE, kSmall), 1);
    for (const char* driver : {"ufs:", "nfs:"}) {
        MPI_File own = reopen(driver, {});
        for (const auto write : {MPI_File_iwrite_at, MPI_File_iwrite_at_all}) {
            MPI_File_sync(own);
            finish(
                write(own, MPI_Offset{rank()} * kSmall, from.data(), kSmall, MPI_BYTE, &request));
            const int before = syncs;
            MPI_File_sync(own);
            EXPECT_EQ(syncs, before + 1) << driver;
        }
        MPI_File_close(&own);
    }
}

TEST_F(FileCollectives, AHintMayLengthenTheBufferOfAnOpenFile) {
    kind = Kind::host;
    bytes = 1'000'000;
    const std::array<Access, 2> writes{
        ACCESS(MPI_File_write_all(file, data, count, type, &status)),
        ACCESS(finish(MPI_File_iwrite_all(file, data, count, type, &request)))};
    for (const Access& write : writes) {
        MPI_File first = std::exchange(file, reopen("", {{"cb_buffer_size", "1000"}}));
        MPI_File_set_info(file, Hints({std::pair{"cb_buffer_size", "8000000"}}));
        there_and_back(write, ACCESS(MPI_File_read_all(file, data, count, type, &status)),
                       Type(MPI_BYTE, bytes), 1000);
        MPI_File_close(&file);
        file = first;
    }
}

// ROMIO then replaces its buffer by a longer one.
TEST_F(FileCollectives, TheBlocksOfANonblockingCollectiveReadMayOverlap) {
    const Bytes all = pattern(3000, 1);
    MPI_File_write_at_all(file, 0, all.data(), rank() == 0 ? 3000 : 0, MPI_BYTE, &status);
    EXPECT_EQ(contents(), all);
    Bytes expected(all.begin(), all.begin() + 1500);
    expected.insert(expected.end(), all.begin() + 512, all.begin() + 2012);
    MPI_File own =
        reopen("", {{"romio_cb_read", "enable"}, {"cb_buffer_size", "1024"}, {"cb_nodes", "1"}},
               MPI_MODE_RDONLY);
    MPI_File_set_view(own, 0, MPI_BYTE, Type::make(MPI_Type_create_hvector, 2, 1500, 512, MPI_BYTE),
                      "native", MPI_INFO_NULL);
    for (int round = 0; round < 2; ++round) {
        const Array to(Kind::host, Type(MPI_BYTE, 3000));
        EXPECT_EQ(finish(MPI_File_iread_at_all(own, 0, to.data(), 3000, MPI_BYTE, &request)),
                  MPI_SUCCESS);
        EXPECT_TRUE(to.holds(expected));
    }
    MPI_File_close(&own);
}

TEST_F(FileCollectives, Split) {
    in_each_layout(ACCESS(MPI_File_write_all_begin(file, data, count, type) |
                          MPI_File_write_all_end(file, data, &status)),
                   ACCESS(MPI_File_read_at_all_begin(file, 0, data, count, type) |
                          MPI_File_read_at_all_end(file, data, &status)));
}

TEST_F(FileCollectives, ByTheSharedPointer) {
    const Type type = Type::strided(kSmall);
    const Array from(Kind::device, type, static_cast<unsigned>(rank()) + 1);
    const Array back(Kind::device, type);
    EXPECT_EQ(MPI_File_write_ordered(file, from.data(), 1, type, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(std::ssize(contents()), ranks() * kSmall);
    MPI_File_seek_shared(file, MPI_Offset{kSmall} * (ranks() - 1), MPI_SEEK_SET);
    if (rank() == 0) {
        EXPECT_EQ(finish(MPI_File_iread_shared(file, back.data(), 1, type, &request)), MPI_SUCCESS);
        EXPECT_TRUE(back.holds(message_of(type, static_cast<unsigned>(ranks()))));
    }
}

TEST_F(FileCollectives, AReadThatMeetsTheEndLeavesTheRest) {
    const Bytes all = pattern(100, 1);
    MPI_File_write_at_all(file, 0, all.data(), rank() == 0 ? 100 : 0, MPI_BYTE, &status);
    EXPECT_EQ(contents(), all);
    for (const bool blocking : {true, false}) {
        const Array to(Kind::device, Type(MPI_BYTE, kSmall));
        EXPECT_EQ(blocking
                      ? MPI_File_read_at(file, 0, to.data(), kSmall, MPI_BYTE, &status)
                      : finish(MPI_File_iread_at(file, 0, to.data(), kSmall, MPI_BYTE, &request)),
                  MPI_SUCCESS);
        EXPECT_EQ(moved(), all.size());
        EXPECT_TRUE(to.holds(all));
    }
}

// ROMIO reads across the gaps and writes all back, from a buffer that has held other bytes.
TEST_F(FileCollectives, GapsPastTheEndOfTheFileAreZeros) {
    constexpr int kPiece = 100;
    const std::array<Access, 4> writes{
        ACCESS(MPI_File_write(file, data, count, type, &status)),
        ACCESS(MPI_File_write_all(file, data, count, type, &status)),
        ACCESS(finish(MPI_File_iwrite(file, data, count, type, &request))),
        ACCESS(finish(MPI_File_iwrite_all(file, data, count, type, &request)))};
    const Type piece = Type::make(MPI_Type_contiguous, kPiece, MPI_BYTE);
    const Type spread =
        Type::make(MPI_Type_create_resized, piece, 0, MPI_Aint{2} * ranks() * kPiece);
    for (const Kind each : {Kind::host, Kind::device}) {
        const Array from(each, Type(MPI_BYTE, 200 * kPiece), 1);
        Bytes expected;
        const Bytes mine = from.packed();
        for (auto next = mine.begin(); next != mine.end(); next += kPiece) {
            for (int owner = 0; owner < ranks(); ++owner) {
                expected.insert(expected.end(), next, next + kPiece);
                expected.resize(expected.size() + kPiece);
            }
        }
        expected.resize(expected.size() - kPiece);
        for (const Access& write : writes) {
            share(kPiece);
            EXPECT_EQ(write(from.data(), from.type.count, from.type), MPI_SUCCESS);
            MPI_Barrier(comm);
            MPI_File_set_size(file, 0);
            MPI_File_set_view(file, MPI_Offset{2} * rank() * kPiece, MPI_BYTE, spread, "native",
                              MPI_INFO_NULL);
            EXPECT_EQ(write(from.data(), from.type.count, from.type), MPI_SUCCESS);
            EXPECT_TRUE(same_bytes(contents(), expected)) << "call " << &write - writes.data();
        }
    }
}

// The first rank locks the bytes, as one does that reads them to write them back with its own.
TEST_F(FileCollectives, AStridedWriteWaitsForARankThatSieves) {
    const Array from(Kind::device, Type::strided(kSmall), 1);
    for (const bool by_pointer : {false, true}) {
        MPI_File_set_size(file, 0);
        MPI_File_seek(file, kSmall, MPI_SEEK_SET);
        const int plain = open_plainly();
        lseek(plain, 2 * kSmall - 1, SEEK_SET);
        EXPECT_TRUE(rank() != 0 || lockf(plain, F_LOCK, 1) == 0);
        MPI_Barrier(comm);
        if (rank() == 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
            EXPECT_EQ(lseek(plain, 0, SEEK_END), 0);
        } else if (rank() == 1) {
            by_pointer ? MPI_File_write(file, from.data(), 1, from.type, &status)
                       : MPI_File_write_at(file, kSmall, from.data(), 1, from.type, &status);
        }
        close(plain);
        Bytes expected(kSmall);
        std::ranges::copy(from.packed(), std::back_inserter(expected));
        EXPECT_EQ(contents(), expected);
    }
}

// Independent writes would wait for the lock, which is held until the call has returned.
TEST_F(FileCollectives, ALongNonblockingCollectiveWriteStaysCollective) {
    const int size = rank() == 1 ? 17 << 20 : 0;
    const Memory memory(Kind::device, static_cast<std::size_t>(size));
    share(1 << 20);
    const int plain = open_plainly();
    EXPECT_TRUE(rank() != 0 || lockf(plain, F_LOCK, 0) == 0);
    MPI_Barrier(comm);
    const int error = MPI_File_iwrite_all(file, memory.data(), size, MPI_BYTE, &request);
    MPI_Request all_returned = MPI_REQUEST_NULL;
    MPI_Ibarrier(comm, &all_returned);
    int in_time = 0;
    for (const double deadline = MPI_Wtime() + 10; in_time == 0 && MPI_Wtime() < deadline;) {
        MPI_Test(&all_returned, &in_time, MPI_STATUS_IGNORE);
    }
    close(plain);
    EXPECT_NE(in_time, 0);
    MPI_Wait(&all_returned, MPI_STATUS_IGNORE);
    EXPECT_EQ(finish(error), MPI_SUCCESS);
    EXPECT_EQ(moved(), memory.size());
}

// Each write takes several pieces, of which the last is short.
TEST_F(FileCollectives, ContiguousWritesFollowOneAnother) {
    constexpr int kBytes = 1'200'000;
    const Array from(Kind::device, Type::strided(kBytes), 1);
    Bytes expected(kSmall);
    for (int write = 0; write < 3; ++write) {
        std::ranges::copy(from.packed(), std::back_inserter(expected));
    }
    if (rank() == 0) {
        MPI_File_seek(file, kSmall, MPI_SEEK_SET);
        MPI_File_write(file, from.data(), 1, from.type, &status);
        MPI_File_write_at(file, kSmall + 2 * kBytes, from.data(), 1, from.type, &status);
        MPI_File_write(file, from.data(), 1, from.type, &status);
        EXPECT_EQ(moved(), from.type.bytes());
    }
    EXPECT_TRUE(same_bytes(contents(), expected));
}

TEST_F(FileCollectives, AnAtomicNonblockingReadCountsOnlyWhatTheFileHas) {
    const Bytes all = pattern(100, 1);
    MPI_File_write_at_all(file, 0, all.data(), rank() == 0 ? 100 : 0, MPI_BYTE, &status);
    EXPECT_EQ(contents(), all);
    MPI_File_set_atomicity(file, 1);
    const Array to(Kind::device, Type(MPI_BYTE, kSmall));
    EXPECT_EQ(finish(MPI_File_iread_at(file, 0, to.data(), kSmall, MPI_BYTE, &request)),
              MPI_SUCCESS);
    EXPECT_EQ(moved(), all.size());
}

TEST_F(FileCollectives, ALongNonblockingReadOpensAFileThatWasLeftToOthers) {
    constexpr int kBytes = 17 << 20;
    const Bytes all = pattern(kSmall, 1);
    MPI_File_write_at_all(file, 0, all.data(), rank() == 0 ? kSmall : 0, MPI_BYTE, &status);
    MPI_File_sync(file);
    MPI_File deferred = reopen("", {{"romio_no_indep_rw", "true"}}, MPI_MODE_RDONLY);
    const Array to(Kind::device, Type(MPI_BYTE, rank() == 1 ? kBytes : 0));
    EXPECT_EQ(
        finish(MPI_File_iread_at_all(deferred, 0, to.data(), to.type.count, MPI_BYTE, &request)),
        MPI_SUCCESS);
    EXPECT_TRUE(rank() != 1 || to.holds(all));
    MPI_File_close(&deferred);
}

}  // namespace
}  // namespace kit
