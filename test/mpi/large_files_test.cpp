// MPI-IO of more than a piece, and of more than 32 bits can count.
#include "test/mpi/files.hpp"
#include "test/support/limit.hpp"

namespace kit {
namespace {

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
        const Untouched from(rows * spacing + kRow);
        for (std::int64_t row = 0; row < rows; ++row) {
            std::memcpy(from.data() + row * spacing, &row, 8);
        }
        const Type all = Type::make(MPI_Type_create_hvector, rows, int{kRow}, spacing, MPI_BYTE);
        const Type ends = Type::make(MPI_Type_create_hvector, 2, 8, 8 + rows * kRow, MPI_BYTE);
        const bool first = rank() == 0;
        MPI_File_set_size(file, 0);
        MPI_File_set_view(file, first ? 8 : 0, MPI_BYTE, first ? MPI_BYTE : MPI_Datatype{ends},
                          "native", MPI_INFO_NULL);
        EXPECT_EQ(MPI_File_write_all(file, from.data(), first ? 1 : 16,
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
    const Limit limit = Limit::on_growth(kBytes * 3 / 4);
    void* data = memory.data();
    const std::array errors{
        MPI_File_write_at(file, at, data, kBytes, MPI_BYTE, &status),
        MPI_File_read_at(file, at, data, kBytes, MPI_BYTE, &status),
        finish(MPI_File_iwrite_at(file, at, data, kBytes, MPI_BYTE, &request)),
        finish(MPI_File_iread_at_all(file, at, data, kBytes, MPI_BYTE, &request))};
    for (const int error : errors) {
        EXPECT_EQ(error, MPI_SUCCESS) << text_of(error);
    }
}

// Linux moves less than 2 GiB in one call. The file is a hole but for its end.
TEST_F(LargeFiles, ANonblockingReadMayExceedOneSystemCall) {
    constexpr MPI_Count kHole = MPI_Count{1} << 31;
    const Bytes end = pattern(100, 1);
    MPI_File_write_at_all(file, kHole, end.data(), rank() == 0 ? 100 : 0, MPI_BYTE, &status);
    const Untouched to(kHole + 200);
    for (const char* driver : {"ufs:", "nfs:"}) {
        MPI_File own = reopen(driver, {});
        if (rank() == 0) {
            std::memset(to.data() + kHole, 0, 100);
            EXPECT_EQ(
                finish(MPI_File_iread_at_c(own, 0, to.data(), kHole + 200, MPI_BYTE, &request)),
                MPI_SUCCESS);
            EXPECT_EQ(moved(), std::size_t{kHole + 100}) << driver;
            EXPECT_TRUE(same_bytes(Bytes(to.data() + kHole, to.data() + kHole + 100), end));
        }
        MPI_File_close(&own);
    }
}

// The access begins in the first of the view's two blocks and ends in the second.
TEST_F(LargeFiles, AViewMayHoldMoreElementsThan32BitsCount) {
    constexpr MPI_Count kBlock = (MPI_Count{1} << 32) + 1000;
    constexpr MPI_Count kGap = 64;
    const Type view = Type::make(MPI_Type_create_hvector_c, 2, kBlock, kBlock + kGap, MPI_BYTE);
    std::uint64_t seed = 0;
    for (const std::string driver : {"ufs:", "nfs:"}) {
        for (const char* sieving : {"enable", "disable"}) {
            const Array from(Kind::device, Type(MPI_BYTE, 200), ++seed);
            const Array back(Kind::device, from.type);
            MPI_File own =
                reopen(driver, {{"romio_ds_read", sieving}, {"romio_ds_write", sieving}});
            MPI_File_set_view(own, 0, MPI_BYTE, view, "native", MPI_INFO_NULL);
            if (rank() == 0) {
                EXPECT_EQ(MPI_File_write_at(own, kBlock - 100, from.data(), 200, MPI_BYTE, &status),
                          MPI_SUCCESS);
                Bytes found(200);
                MPI_File_read_at(file, kBlock - 100, found.data(), 100, MPI_BYTE, &status);
                MPI_File_read_at(file, kBlock + kGap, &found[100], 100, MPI_BYTE, &status);
                EXPECT_TRUE(same_bytes(found, from.packed())) << driver << sieving;
                EXPECT_EQ(MPI_File_read_at(own, kBlock - 100, back.data(), 200, MPI_BYTE, &status),
                          MPI_SUCCESS);
                EXPECT_TRUE(back.holds(from.packed())) << driver << sieving;
            }
            MPI_File_close(&own);
        }
    }
}

}  // namespace
}  // namespace kit
