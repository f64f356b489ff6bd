// For tests of MPI-IO. What a file holds is checked without MPI.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/mpi/group.hpp"

namespace kit {

class Hints {
  public:
    explicit Hints(const std::map<std::string, std::string>& values) {
        MPI_Info_create(&info_);
        for (const auto& [key, value] : values) {
            MPI_Info_set(info_, key.c_str(), value.c_str());
        }
    }
    Hints(const Hints&) = delete;
    Hints& operator=(const Hints&) = delete;
    ~Hints() { MPI_Info_free(&info_); }

    operator MPI_Info() const { return info_; }  // NOLINT(google-explicit-constructor)

  private:
    MPI_Info info_ = MPI_INFO_NULL;
};

class FileCollectives : public Group {
  protected:
    void SetUp() override {
        Group::SetUp();
        int owner = getpid();
        MPI_Bcast(&owner, 1, MPI_INT, 0, comm);
        path_ = std::filesystem::temp_directory_path() / ("ucxvmm-" + std::to_string(owner));
        MPI_File_open(comm, path_.c_str(),
                      MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                      &file);
    }

    void TearDown() override {
        MPI_File_close(&file);
        Group::TearDown();
    }

    [[nodiscard]] Bytes contents() const {
        MPI_File_sync(file);
        MPI_Barrier(comm);
        std::ifstream in(path_, std::ios::binary);
        Bytes all{std::istreambuf_iterator<char>(in), {}};
        MPI_Barrier(comm);
        return all;
    }

    // Empties the file, and gives each rank every so many pieces of it.
    void share(int piece) const {
        const Type one = Type::make(MPI_Type_contiguous, piece, MPI_BYTE);
        MPI_File_set_size(file, 0);
        MPI_File_set_view(file, MPI_Offset{rank()} * piece, MPI_BYTE,
                          Type::make(MPI_Type_create_resized, one, 0, MPI_Aint{ranks()} * piece),
                          "native", MPI_INFO_NULL);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] int open_plainly() const { return open(path_.c_str(), O_RDWR | O_CLOEXEC); }

    [[nodiscard]] MPI_File reopen(const std::string& driver,
                                  const std::map<std::string, std::string>& hints,
                                  int mode = MPI_MODE_RDWR) const {
        MPI_File again = MPI_FILE_NULL;
        MPI_File_open(comm, (driver + path_.string()).c_str(), mode, Hints(hints), &again);
        return again;
    }

    int finish(int error) { return error != MPI_SUCCESS ? error : MPI_Wait(&request, &status); }

    [[nodiscard]] std::size_t moved() const {
        MPI_Count count = 0;
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        return static_cast<std::size_t>(count);
    }

    using Access = std::function<int(void* data, int count, MPI_Datatype type)>;

    // Each rank writes its pieces, and reads them back with another type.
    void there_and_back(const Access& write, const Access& read, const Type& type, int piece) {
        const Array from(kind, type, static_cast<unsigned>(rank()) + 1);
        const Array back(kind, Type::strided(bytes, 40));
        share(piece);
        ASSERT_EQ(write(from.data(), type.count, type), MPI_SUCCESS);
        EXPECT_EQ(moved(), type.bytes());
        const Bytes all = contents();
        ASSERT_EQ(std::ssize(all), ranks() * bytes);
        Bytes mine;
        for (int at = rank() * piece; at < std::ssize(all); at += ranks() * piece) {
            mine.insert(mine.end(), all.begin() + at, all.begin() + at + piece);
        }
        EXPECT_TRUE(same_bytes(mine, from.packed()));
        MPI_File_seek(file, 0, MPI_SEEK_SET);
        EXPECT_EQ(read(back.data(), 1, back.type), MPI_SUCCESS);
        EXPECT_EQ(moved(), type.bytes());
        EXPECT_TRUE(back.holds(mine));
    }

    void in_each_layout(const Access& write, const Access& read) {
        bytes = 20'000;
        for (const Kind each : {Kind::device, kind_for(rank()), Kind::vmm_host}) {
            kind = each;
            there_and_back(write, read, Type(MPI_BYTE, bytes), bytes);
            there_and_back(write, read, Type::strided(bytes), 100);
        }
    }

    MPI_File file = MPI_FILE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};

  private:
    std::filesystem::path path_;
};

#define ACCESS(call) [&](void* data, int count, MPI_Datatype type) { return (call); }

}  // namespace kit
