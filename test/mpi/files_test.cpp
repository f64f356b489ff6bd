// MPI-IO in the host's own representation.
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "test/mpi/files.hpp"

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

class LargeFiles : public FileCollectives {
  protected:
    // Of 12 bytes each, which do not divide a piece.
    static constexpr int kElements = 3'000'000;
    static constexpr int kBytes = 12 * kElements;
};

// The ranks need three rounds and one, and the first rank's elements alternate with the others'.
TEST_F(LargeFiles, ACheckpointGoesInPieces) {
    const Type element = Type::make(MPI_Type_contiguous, 3, MPI_INT);
    const Type row = Type::make(MPI_Type_contiguous, 1000, element);
    const Type view = Type::make(MPI_Type_create_resized, row, 0, ranks() * row.extent());
    const std::vector<std::pair<Access, Access>> ways{
        {ACCESS(MPI_File_write_at_all(file, 1000, data, count, type, &status)),
         ACCESS(MPI_File_read_at(file, 1000, data, count, type, &status))},
        {ACCESS(MPI_File_write(file, data, count, type, &status)),
         ACCESS(MPI_File_seek(file, 0, MPI_SEEK_SET) |
                finish(MPI_File_iread_all(file, data, count, type, &request)))},
        {ACCESS(finish(MPI_File_iwrite_at_all(file, 500, data, count, type, &request))),
         ACCESS(MPI_File_read_at_all(file, 500, data, count, type, &status))}};
    std::uint64_t seed = 0;
    for (const auto& [write, read] : ways) {
        for (const bool strided : {true, false}) {
            const Type type(element, rank() == 0 ? kElements : 1000);
            const Array from(rank() == 0 || strided ? Kind::device : Kind::host,
                             Type::strided(static_cast<int>(type.bytes()), 4000), ++seed);
            const Array to(Kind::host, {MPI_BYTE, static_cast<int>(type.bytes())});
            const Array back(Kind::device, to.type);
            MPI_File_set_view(file, strided ? rank() * row.extent() : rank() * 2L * kBytes, element,
                              strided ? view : element, "native", MPI_INFO_NULL);
            ASSERT_EQ(write(from.data(), 1, from.type), MPI_SUCCESS);
            EXPECT_EQ(moved(), type.bytes());
            MPI_File_sync(file);
            for (const Array* into : {&to, &back}) {
                EXPECT_EQ(read(into->data(), into->type.count, MPI_BYTE), MPI_SUCCESS);
                EXPECT_EQ(moved(), type.bytes());
                EXPECT_TRUE(into->holds(from.packed()));
            }
        }
    }
}

// The second rank writes before and after the first one's rows, so that ROMIO aggregates them. The
// rows begin with their numbers, and otherwise overlap or are pages that were never written.
TEST_F(LargeFiles, ACollectiveWriteOfHostMemoryMayExceed32Bits) {
    constexpr MPI_Aint kRow = 1 << 20;
    for (const auto& [rows, spacing] : {std::pair<int, MPI_Aint>{2100, 8}, {4200, kRow}}) {
        const auto words = static_cast<std::size_t>(rows * spacing + kRow) / 8;
        const std::unique_ptr<std::int64_t, decltype(&free)> data(
            static_cast<std::int64_t*>(calloc(words, 8)), free);
        for (int row = 0; row < rows; ++row) {
            data.get()[row * spacing / 8] = row;
        }
        const Type all = Type::make(MPI_Type_create_hvector, rows, int{kRow}, spacing, MPI_BYTE);
        const Type ends = Type::make(MPI_Type_create_hvector, 2, 8, 8 + rows * kRow, MPI_BYTE);
        const bool first = rank() == 0;
        MPI_File_set_size(file, 0);
        MPI_File_set_view(file, first ? 8 : 0, MPI_BYTE, first ? MPI_BYTE : MPI_Datatype{ends},
                          "native", MPI_INFO_NULL);
        EXPECT_EQ(MPI_File_write_all(file, data.get(), first ? 1 : 16,
                                     first ? MPI_Datatype{all} : MPI_BYTE, &status),
                  MPI_SUCCESS);
        MPI_Barrier(comm);
        const int plain = open_plainly();
        int right = 0;
        for (std::int64_t row = 0, found = 0; row < rows; ++row) {
            right += pread(plain, &found, 8, 8 + row * kRow) == 8 && found == row ? 1 : 0;
        }
        close(plain);
        EXPECT_EQ(right, rows);
        MPI_Barrier(comm);
    }
}

TEST_F(LargeFiles, NeedNoMoreHostMemoryThanAPiece) {
    const Memory memory(Kind::device, kBytes);
    const MPI_Offset at = MPI_Offset{rank()} * kBytes;
    MPI_File_write_at(file, at, memory.data(), kManyChunks, MPI_BYTE, &status);
    rlimit before{};
    getrlimit(RLIMIT_DATA, &before);
    const rlimit tight{static_cast<rlim_t>(status_bytes("VmData:") + kBytes * 3 / 4),
                       before.rlim_max};
    setrlimit(RLIMIT_DATA, &tight);
    void* data = memory.data();
    const std::array errors{
        MPI_File_write_at(file, at, data, kBytes, MPI_BYTE, &status),
        MPI_File_read_at(file, at, data, kBytes, MPI_BYTE, &status),
        finish(MPI_File_iwrite_at(file, at, data, kBytes, MPI_BYTE, &request)),
        finish(MPI_File_iread_at_all(file, at, data, kBytes, MPI_BYTE, &request))};
    setrlimit(RLIMIT_DATA, &before);
    for (const int error : errors) {
        EXPECT_EQ(error, MPI_SUCCESS) << text_of(error);
    }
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

TEST_F(FileCollectives, AWriteThatFindsNoRoomFails) {
    const Array from(Kind::device, {MPI_BYTE, kManyChunks}, 1);
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit tight{kManyChunks / 2, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    MPI_File_write_at(file, 0, from.data(), kManyChunks, MPI_BYTE, &status);
    setrlimit(RLIMIT_FSIZE, &tight);
    const int error = MPI_File_write_at(file, 0, from.data(), kManyChunks, MPI_BYTE, &status);
    setrlimit(RLIMIT_FSIZE, &before);
    std::ignore = std::signal(SIGXFSZ, handler);
    EXPECT_EQ(class_of(error), MPI_ERR_IO);
    EXPECT_TRUE(same_bytes(contents(), from.packed()));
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
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_no_indep_rw", "true");
    MPI_File deferred = MPI_FILE_NULL;
    MPI_File_open(comm, path().c_str(), MPI_MODE_RDONLY, hints, &deferred);
    MPI_Info_free(&hints);
    const Array to(Kind::device, Type(MPI_BYTE, rank() == 1 ? kBytes : 0));
    EXPECT_EQ(
        finish(MPI_File_iread_at_all(deferred, 0, to.data(), to.type.count, MPI_BYTE, &request)),
        MPI_SUCCESS);
    EXPECT_TRUE(rank() != 1 || to.holds(all));
    MPI_File_close(&deferred);
}

TEST_F(FileCollectives, AnUnmappedBufferFailsAndHoldsUpNoOtherRank) {
    const Reservation hole(kGranule);
    const Array good(Kind::device, Type(MPI_BYTE, kSmall));
    void* data = rank() == 0 ? hole.data() : good.data();
    const MPI_Offset at = MPI_Offset{rank()} * kSmall;
    const int expected = rank() == 0 ? MPI_ERR_BUFFER : MPI_SUCCESS;
    EXPECT_EQ(class_of(MPI_File_write_at_all(file, at, data, kSmall, MPI_BYTE, &status)), expected);
    EXPECT_EQ(std::ssize(contents()), ranks() * kSmall);
    EXPECT_EQ(class_of(finish(MPI_File_iread_at_all(file, at, data, kSmall, MPI_BYTE, &request))),
              expected);
}

}  // namespace
}  // namespace kit
