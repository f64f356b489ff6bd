// Calls in which MPICH handles the data by itself, and those that must be refused.
#include <unistd.h>

#include <filesystem>

#include "test/mpi/group.hpp"

namespace kit {
namespace {

class OtherCalls : public Pair {};

TEST_F(OtherCalls, External32GoesThroughTheHost) {
    const Numbers numbers(std::vector{0x01020304, -1, 0x05060708});
    const Type ends = Type::make(MPI_Type_vector, 2, 1, 2, MPI_INT);
    const Memory stream(Kind::device, 8);
    MPI_Aint position = 0;
    MPI_Pack_external("external32", numbers.data(), 1, ends, stream.data(), 8, &position);
    EXPECT_EQ(stream.read(), (Bytes{1, 2, 3, 4, 5, 6, 7, 8}));
    const Numbers again(std::vector{0, -1, 0});
    position = 0;
    MPI_Unpack_external("external32", stream.data(), 8, &position, again.data(), 1, ends);
    EXPECT_EQ(again.get(), numbers.get());
}

TEST_F(OtherCalls, ALongReplaceStaysOnTheDevice) {
    const Array mine(Kind::device, Type::strided(kManyChunks), sender ? 1 : 2);
    const Traffic traffic;
    MPI_Sendrecv_replace(mine.data(), 1, mine.type, peer, 0, peer, 0, comm, &status);
    EXPECT_TRUE(mine.holds(message_of(mine.type, sender ? 2 : 1)));
    EXPECT_EQ(bytes_received(), mine.type.bytes());
    EXPECT_EQ(traffic.received(), best_route());
}

// The second type has no gaps and lies at MPI_BOTTOM, which MPICH would take for host memory.
// NOLINTNEXTLINE(readability-function-cognitive-complexity): the loops only list the cases
TEST_F(OtherCalls, PartitionedSends) {
    constexpr int kParts = 4;
    for (const int size : {kSmall, kLarge}) {
        for (const bool bottom : {false, true}) {
            const Type part = bottom ? Type(MPI_BYTE, size) : Type::strided(size);
            Array array(Kind::device, part.times(kParts * part.count));
            const auto address = reinterpret_cast<MPI_Aint>(array.data());
            const Type type =
                bottom ? Type::make(MPI_Type_create_hindexed_block, 1, size, &address, MPI_BYTE)
                       : part;
            void* base = bottom ? MPI_BOTTOM : array.data();
            MPI_Request request = MPI_REQUEST_NULL;
            if (sender) {
                MPI_Psend_init(base, kParts, 1, type, peer, 0, comm, MPI_INFO_NULL, &request);
            } else {
                MPI_Precv_init(base, kParts, 1, type, peer, 0, comm, MPI_INFO_NULL, &request);
            }
            for (const std::uint64_t seed : {1U, 2U}) {
                array.refill(sender ? seed : 0);
                MPI_Start(&request);
                if (sender) {
                    MPI_Pready_range(0, kParts - 1, request);
                }
                EXPECT_EQ(wait(request), MPI_SUCCESS);
                EXPECT_TRUE(array.holds(message_of(array.type, seed)));
            }
            MPI_Request_free(&request);
        }
    }
}

TEST_F(OtherCalls, ABufferForSendsMustBeWithinTheCpusReach) {
    const Memory buffer(Kind::device, kLarge);
    const int error = MPI_Buffer_attach(buffer.data(), kLarge);
    EXPECT_EQ(class_of(error), MPI_ERR_BUFFER);
    EXPECT_NE(text_of(error).find("MPI_Buffer_attach needs host memory"), std::string::npos);

    const Memory managed(Kind::managed, kLarge);
    ASSERT_EQ(MPI_Buffer_attach(managed.data(), kLarge), MPI_SUCCESS);
    void* detached = nullptr;
    int size = 0;
    MPI_Buffer_detach(&detached, &size);
}

// Only one rank's buffer is beyond the CPU's reach. The other must not be left waiting in a
// collective call.
TEST_F(OtherCalls, FilesRefuseGpuMemory) {
    int owner = getpid();
    MPI_Bcast(&owner, 1, MPI_INT, 0, comm);
    const auto path = std::filesystem::temp_directory_path() / ("ucxvmm-" + std::to_string(owner));
    MPI_File file = MPI_FILE_NULL;
    ASSERT_EQ(MPI_File_open(comm, path.c_str(),
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file),
              MPI_SUCCESS);
    const Array array(sender ? Kind::device : Kind::managed, Type::strided(kSmall));
    MPI_Request request = MPI_REQUEST_NULL;
    const auto refused = [&](int error) {
        EXPECT_EQ(class_of(error), sender ? MPI_ERR_BUFFER : MPI_SUCCESS);
        EXPECT_EQ(text_of(error).find("MPI-IO cannot use GPU memory") != std::string::npos, sender);
        MPI_Wait(&request, &status);
    };
    refused(MPI_File_write(file, array.data(), 1, array.type, &status));
    refused(MPI_File_write_at_all_c(file, 0, array.data(), 1, array.type, &status));
    refused(MPI_File_iread_at(file, 0, array.data(), 1, array.type, &request));
    refused(MPI_File_iread_at_all(file, 0, array.data(), 1, array.type, &request));
    refused(MPI_File_write_ordered(file, array.data(), 1, array.type, &status));
    for (int twice = 0; twice < 2; ++twice) {
        refused(MPI_File_read_at_all_begin(file, 0, array.data(), 1, array.type));
        if (!sender) {
            MPI_File_read_at_all_end(file, array.data(), &status);
        }
    }
    EXPECT_TRUE(array.untouched());
    MPI_Offset size = 0;
    MPI_File_get_size(file, &size);
    EXPECT_EQ(size, kSmall);
    MPI_File_close(&file);
}

}  // namespace
}  // namespace kit
