// Collectives are built on messages and local copies, and compute on the host.
#include <numeric>

#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

class Numbers {
  public:
    explicit Numbers(const std::vector<int>& values) : memory_(Kind::device, values.size() * 4) {
        set(values);
    }

    void set(const std::vector<int>& values) {
        copy(memory_.data(), values.data(), memory_.size());
    }
    [[nodiscard]] std::vector<int> get() const {
        std::vector<int> values(memory_.size() / 4);
        copy(values.data(), memory_.data(), memory_.size());
        return values;
    }
    [[nodiscard]] void* data() const { return memory_.data(); }

  private:
    Memory memory_;
};

constexpr int kCount = 5000;

std::vector<int> counting(int first, int count) {
    std::vector<int> values(static_cast<std::size_t>(count));
    std::iota(values.begin(), values.end(), first);
    return values;
}

TEST(Collectives, BroadcastOfAStridedType) {
    const Array array(Kind::device, Type::strided(kLarge), rank() == 0 ? 1 : 0);
    MPI_Bcast(array.data(), 1, array.type, 0, MPI_COMM_WORLD);
    EXPECT_TRUE(array.holds(message_of(array.type, 1)));
}

// From four ranks up, MPICH sends one type that spans our buffer and its own on the host.
TEST(Collectives, Gather) {
    const Numbers mine(counting(rank() * kCount, kCount));
    const Numbers all(counting(-1, ranks() * kCount));
    MPI_Gather(mine.data(), kCount, MPI_INT, all.data(), kCount, MPI_INT, 0, MPI_COMM_WORLD);
    EXPECT_EQ(all.get(), counting(rank() == 0 ? 0 : -1, ranks() * kCount));
}

TEST(Collectives, ReduceScatterWritesOnlyTheRanksShare) {
    const Numbers input(std::vector(static_cast<std::size_t>(ranks() * kCount), 1));
    std::vector<int> expected = counting(0, ranks() * kCount);
    const Numbers output(expected);
    MPI_Reduce_scatter_block(input.data(), output.data(), kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::fill_n(expected.begin(), kCount, ranks());
    EXPECT_EQ(output.get(), expected);
}

TEST(Collectives, APersistentAllreduceSeesEachNewInput) {
    Numbers input(counting(0, kCount));
    const Numbers output(counting(0, kCount));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Allreduce_init(input.data(), output.data(), kCount, MPI_INT, MPI_MAX, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
    for (const int first : {100, 7}) {
        input.set(counting(first + rank(), kCount));
        MPI_Start(&request);
        MPI_Wait(&request, &status);
        EXPECT_EQ(output.get(), counting(first + ranks() - 1, kCount));
    }
    MPI_Request_free(&request);
}

TEST(Collectives, CompareAndSwapOnADeviceWindow) {
    const Numbers cells({5, 6});
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(cells.data(), 8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    const int five = 5;
    const int nine = 9;
    std::vector<int> old(2);
    MPI_Win_fence(0, window);
    for (int cell = 0; cell < 2; ++cell) {
        MPI_Compare_and_swap(&nine, &five, old.data() + cell, MPI_INT, (rank() + 1) % ranks(), cell,
                             window);
    }
    MPI_Win_fence(0, window);
    EXPECT_EQ(old, (std::vector{5, 6}));
    EXPECT_EQ(cells.get(), (std::vector{9, 6}));
    MPI_Win_free(&window);
}

TEST(Packing, External32GoesThroughTheHost) {
    const Numbers numbers({0x01020304, 0x05060708});
    const Memory stream(Kind::device, 8);
    MPI_Aint position = 0;
    MPI_Pack_external("external32", numbers.data(), 2, MPI_INT, stream.data(), 8, &position);
    EXPECT_EQ(stream.read(), (Bytes{1, 2, 3, 4, 5, 6, 7, 8}));
    const Numbers again({0, 0});
    position = 0;
    MPI_Unpack_external("external32", stream.data(), 8, &position, again.data(), 2, MPI_INT);
    EXPECT_EQ(again.get(), numbers.get());
}

}  // namespace
}  // namespace kit
