// Reads and writes that the file system, or the buffer, makes fail.
#include <csignal>

#include "test/mpi/files.hpp"
#include "test/support/limit.hpp"

namespace kit {
namespace {

// While it lives, a write that crosses the limit is cut short, and one beyond it fails.
class FileSizeLimit {
  public:
    explicit FileSizeLimit(rlim_t bytes)
        : handler_(std::signal(SIGXFSZ, SIG_IGN)), limit_(RLIMIT_FSIZE, bytes) {}
    FileSizeLimit(const FileSizeLimit&) = delete;
    FileSizeLimit& operator=(const FileSizeLimit&) = delete;
    ~FileSizeLimit() { std::ignore = std::signal(SIGXFSZ, handler_); }

  private:
    void (*handler_)(int);
    Limit limit_;
};

// Replaces each of this process's descriptors of one file by one of another.
void replace_descriptors(const std::filesystem::path& path, const std::filesystem::path& by) {
    const int other = open(by.c_str(), O_RDWR | O_CLOEXEC);
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        if (std::error_code closed; std::filesystem::equivalent(entry, path, closed)) {
            dup2(other, std::stoi(entry.path().filename()));
        }
    }
    close(other);
}

int errors = 0;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): MPI fixes the signature
void count_error(MPI_File* /*file*/, int* /*error*/, ...) {
    ++errors;
}

// For each of two of ROMIO's drivers.
class FailedFileCollectives : public FileCollectives,
                              public testing::WithParamInterface<const char*> {
  protected:
    static constexpr int kBytes = 20'000;

    // One rank reads and writes for all, in many rounds. The simulated driver keeps its memory in
    // files, so all of it is allocated here.
    void SetUp() override {
        FileCollectives::SetUp();
        first_ = std::exchange(file,
                               reopen(GetParam(), {{"cb_nodes", "1"}, {"cb_buffer_size", "4096"}}));
        in_each_memory(ACCESS(MPI_File_write_at_all(file, 0, data, count, type, &status)),
                       MPI_SUCCESS);
        MPI_File_set_size(file, 0);
    }

    void TearDown() override {
        MPI_File_close(&file);
        file = first_;
        FileCollectives::TearDown();
    }

    void in_each_memory(const Access& access, int expected) const {
        for (const Array* array : {&host_, &device_}) {
            EXPECT_EQ(class_of(access(array->data(), kBytes, MPI_BYTE)), expected);
        }
    }

  private:
    MPI_File first_ = MPI_FILE_NULL;
    Array host_{Kind::host, Type(MPI_BYTE, kBytes), 1};
    Array device_{Kind::device, Type(MPI_BYTE, kBytes), 1};
};

INSTANTIATE_TEST_SUITE_P(Drivers, FailedFileCollectives, testing::Values("ufs:", "nfs:"));

TEST_P(FailedFileCollectives, AWriteThatFindsNoRoom) {
    const Array from(Kind::device, {MPI_BYTE, kManyChunks}, 1);
    MPI_File_write_at(file, 0, from.data(), kManyChunks, MPI_BYTE, &status);
    {
        const FileSizeLimit limit(kManyChunks / 2);
        EXPECT_EQ(class_of(MPI_File_write_at(file, 0, from.data(), kManyChunks, MPI_BYTE, &status)),
                  MPI_ERR_IO);
    }
    EXPECT_TRUE(same_bytes(contents(), from.packed()));
}

TEST_P(FailedFileCollectives, ANonblockingWriteThatFindsNoRoom) {
    for (const rlim_t room : {kBytes / 2, 0}) {
        const FileSizeLimit limit(room);
        in_each_memory(ACCESS(finish(MPI_File_iwrite_at(file, 0, data, count, type, &request))),
                       MPI_ERR_IO);
    }
}

TEST_P(FailedFileCollectives, TheStatusOfANonblockingCallHasTheCause) {
    share(100);
    const FileSizeLimit limit(kBytes / 2);
    for (const bool testing : {true, false}) {
        const auto write = [&](void* data, int count, MPI_Datatype type) {
            EXPECT_EQ(MPI_File_iwrite_at_all(file, 0, data, count, type, &request), MPI_SUCCESS);
            int error = testing ? MPI_SUCCESS : MPI_Waitall(1, &request, &status);
            for (int over = 0; over == 0 && error == MPI_SUCCESS;) {
                error = MPI_Testall(1, &request, &over, &status);
            }
            EXPECT_EQ(class_of(error), MPI_ERR_IN_STATUS);
            return status.MPI_ERROR;
        };
        in_each_memory(write, MPI_ERR_IO);
    }
}

// The file's error handler returns, and that of a wait ends the job by default.
TEST_P(FailedFileCollectives, AWriteThatMovesAtOnceFailsAtOnce) {
    share(100);
    const FileSizeLimit limit(kBytes / 2);
    in_each_memory(ACCESS(MPI_File_iwrite_at(file, 0, data, count, type, &request)), MPI_ERR_IO);
    EXPECT_EQ(request, MPI_REQUEST_NULL);
}

TEST_P(FailedFileCollectives, TheLastPartOfAStridedWriteFindsNoRoom) {
    share(100);
    const FileSizeLimit limit(static_cast<rlim_t>(kBytes * ranks() - 100 * ranks() + 50));
    in_each_memory(ACCESS(MPI_File_write_at(file, 0, data, count, type, &status)), MPI_ERR_IO);
}

TEST_P(FailedFileCollectives, AWriteByTheSharedPointerCallsTheFilesHandler) {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    const Reservation hole(kGranule);
    errors = 0;
    MPI_File_iwrite_shared(file, hole.data(), kSmall, MPI_BYTE, &request);
    EXPECT_EQ(errors, 1);
}

// With one piece each, the ranks write for themselves.
TEST_P(FailedFileCollectives, ACollectiveWriteThatFindsNoRoom) {
    for (const int piece : {kBytes, 100}) {
        share(piece);
        for (const Access& write : std::array<Access, 2>{
                 ACCESS(finish(MPI_File_iwrite_at_all(file, 0, data, count, type, &request))),
                 ACCESS(MPI_File_write_at_all(file, 0, data, count, type, &status))}) {
            {
                const FileSizeLimit limit(kBytes / 2);
                in_each_memory(write, MPI_ERR_IO);
            }
            in_each_memory(write, MPI_SUCCESS);
        }
    }
}

TEST_P(FailedFileCollectives, AReadThatTheFileSystemRefusesFailsOnEveryRank) {
    const std::array<Access, 3> reads{
        ACCESS(finish(MPI_File_iread_at(file, 0, data, count, type, &request))),
        ACCESS(finish(MPI_File_iread_at_all(file, 0, data, count, type, &request))),
        ACCESS(MPI_File_read_at_all(file, 0, data, count, type, &status))};
    MPI_File_set_size(file, MPI_Offset{kBytes} * ranks());
    for (const Access& read : reads) {
        if (&read == &reads[1]) {
            share(100);
            MPI_File_set_size(file, MPI_Offset{kBytes} * ranks());
        }
        replace_descriptors(path(), "/proc/self/mem");  // whose first pages give EIO
        in_each_memory(read, MPI_ERR_IO);
        replace_descriptors("/proc/self/mem", path());
        in_each_memory(read, MPI_SUCCESS);
    }
}

TEST_P(FailedFileCollectives, AnUnmappedBufferHoldsUpNoOtherRank) {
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
