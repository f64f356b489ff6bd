// Every constructor, against MPICH's own packing on the host.
#include <array>

#include "test/mpi/random_type.hpp"

namespace kit {
namespace {

TEST(Packing, RandomTypesPackAndUnpackAsOnTheHost) {
    int unpacked = 0;
    for_all([&](const Draw& draw) -> std::string {
        std::string recipe;
        const Type one = random_type(draw, recipe);
        const Type type = one.times(draw(1, 3));
        recipe += "x " + std::to_string(type.count);
        const auto misalignment = static_cast<std::size_t>(draw(0, 1) == 0 ? 0 : draw(0, 15));
        const Array source(Kind::device, type, 1, misalignment);
        const auto size = static_cast<int>(type.bytes());
        const Array stream(draw(0, 1) == 0 ? Kind::device : Kind::host, {MPI_BYTE, size}, 2);
        const Traffic traffic;
        int position = 0;
        MPI_Pack(source.data(), type.count, type, stream.data(), size, &position, MPI_COMM_SELF);
        if (position != size || !stream.holds(source.packed())) {
            return "wrong packing of " + recipe;
        }
        if (traffic.on("local").launches > 1 + type.bytes() / (512 << 10)) {
            return "more than one launch for " + recipe;
        }
        if (overlaps(type)) {
            return {};
        }
        ++unpacked;
        const Array target(Kind::device, type, 3, misalignment);
        position = 0;
        MPI_Unpack(stream.data(), size, &position, target.data(), type.count, type, MPI_COMM_SELF);
        return target.holds(source.packed()) ? "" : "wrong unpacking of " + recipe;
    });
    EXPECT_GT(unpacked, 100);
}

TEST(Packing, AHandleThatIsReusedGetsItsNewLayout) {
    for (int block = 4; block <= 16; block += 4) {
        const Array source(Kind::device, Type::strided(48, block), 1);
        Bytes packed(48);
        int position = 0;
        MPI_Pack(source.data(), 1, source.type, packed.data(), 48, &position, MPI_COMM_SELF);
        EXPECT_TRUE(same_bytes(packed, source.packed()));
    }
}

// Against the standard's definition, as the host's packing of these needs a repair too.
TEST(Packing, BlockCyclicMatricesOnTheHostAndOnTheDevice) {
    const std::array<int, 2> sizes{7, 9};
    const std::array<int, 2> ways{MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    const std::array<int, 2> blocks{2, 3};
    const std::array<int, 2> grid{2, 2};
    for (int who = 0; who < 4; ++who) {
        const Type share = Type::make(MPI_Type_create_darray, 4, who, 2, sizes.data(), ways.data(),
                                      blocks.data(), grid.data(), MPI_ORDER_C, MPI_BYTE);
        Bytes matrix;
        Bytes expected;
        for (std::uint8_t cell = 0; cell < 7 * 9; ++cell) {
            matrix.push_back(cell);
            if (cell / 9 / 2 % 2 == who / 2 && cell % 9 / 3 % 2 == who % 2) {
                expected.push_back(cell);
            }
        }
        for (const Kind kind : {Kind::host, Kind::device}) {
            Memory source(kind, matrix.size());
            source.write(matrix);
            Bytes packed(share.bytes());
            int position = 0;
            MPI_Pack(source.data(), 1, share, packed.data(), static_cast<int>(packed.size()),
                     &position, MPI_COMM_SELF);
            EXPECT_EQ(packed, expected) << kind;
        }
    }
}

// The dataloop engine aborts past 16 levels, so the repair may spend only one on each axis.
TEST(Packing, ACyclicArrayOfManyAxesOnTheHost) {
    constexpr int kAxes = 12;
    const std::vector<int> sizes(kAxes, 4);
    const std::vector<int> ways(kAxes, MPI_DISTRIBUTE_CYCLIC);
    const std::vector<int> blocks(kAxes, 1);
    const std::vector<int> grid(kAxes, 2);
    const Bytes cells = pattern(std::size_t{1} << (2 * kAxes), 1);
    constexpr std::size_t kOddOnEveryAxis = 0x555555;
    Bytes expected;
    for (std::size_t cell = 0; cell < cells.size(); ++cell) {
        if ((cell & kOddOnEveryAxis) == kOddOnEveryAxis) {
            expected.push_back(cells[cell]);
        }
    }
    const Type share =
        Type::make(MPI_Type_create_darray, 1 << kAxes, (1 << kAxes) - 1, kAxes, sizes.data(),
                   ways.data(), blocks.data(), grid.data(), MPI_ORDER_C, MPI_BYTE);
    EXPECT_TRUE(same_bytes(pack_on_host(cells.data(), share), expected));
}

// These are held to the standard's definition, since the host is otherwise the reference.
void expect_packed(const Type& type, std::size_t origin, const Bytes& expected) {
    for (const Kind kind : {Kind::host, Kind::device}) {
        Memory source(kind, 8);
        source.write({10, 11, 12, 13, 14, 15, 16, 17});
        Bytes packed(expected.size() + 1);
        int position = 0;
        MPI_Pack(source.data() + origin, type.count, type, packed.data(),
                 static_cast<int>(packed.size()), &position, MPI_COMM_SELF);
        packed.resize(static_cast<std::size_t>(position));
        EXPECT_EQ(packed, expected) << kind;
    }
}

TEST(Packing, AnEmptyMemberOfAStructTakesNoBytes) {
    const int start = 0;
    const Type empty = Type::make(MPI_Type_create_indexed_block, 1, 0, &start, Type::strided(8, 4));
    const std::array<int, 3> blocks{2, 3, 1};
    const std::array<MPI_Aint, 3> places{0, 2, 4};
    const std::array<MPI_Datatype, 3> members{MPI_BYTE, empty, MPI_BYTE};
    expect_packed(
        Type::make(MPI_Type_create_struct, 3, blocks.data(), places.data(), members.data()), 0,
        {10, 11, 14});
}

TEST(Packing, ElementsOfNegativeExtentGoBackwards) {
    const Type backwards = Type::make(MPI_Type_create_resized, MPI_BYTE, 0, -2);
    expect_packed(backwards.times(3), 6, {16, 14, 12});
    expect_packed(Type::make(MPI_Type_vector, 2, 2, 1, backwards), 7, {17, 15, 15, 13});
}

TEST(Packing, AnIndexedTypeMayHaveElementsOfNoExtent) {
    const std::array<int, 3> blocks{3, 3, 2};
    const std::array<int, 3> places{-1, -5, 0};
    const auto indexed = [&](const Type& element) {
        return Type::make(MPI_Type_indexed, 3, blocks.data(), places.data(), element);
    };
    expect_packed(indexed(Type::make(MPI_Type_contiguous, 0, MPI_BYTE)), 0, {});
    expect_packed(indexed(Type::make(MPI_Type_create_resized, MPI_BYTE, 0, 0)), 1, Bytes(8, 11));
}

TEST(Packing, TypesMayNestDeeplyOnTheHostToo) {
    Type type = Type::make(MPI_Type_vector, 2, 1, 2, MPI_BYTE);
    for (int level = 0; level < 200; ++level) {
        const MPI_Aint shift = level % 2 == 0 ? 1 : -1;
        type = Type::make(MPI_Type_create_hindexed_block, 1, 1, &shift, type);
    }
    expect_packed(type, 1, {11, 13});
}

using Datatypes = Pair;

// At least `bytes` of a random type, unless that would take too much memory.
Type random_run(const Draw& draw, std::size_t bytes, bool disjoint, std::string& recipe) {
    for (;;) {
        std::string attempt;
        const Type one = random_type(draw, attempt);
        if (one.bytes() == 0) {
            continue;
        }
        Type all = one.times(static_cast<int>((bytes + one.bytes() - 1) / one.bytes()));
        if (all.span().second < (4 << 20) && !(disjoint && overlaps(all))) {
            recipe += attempt + "x " + std::to_string(all.count) + "; ";
            return all;
        }
    }
}

TEST_F(Datatypes, RandomTypesThatDifferOnTheTwoSides) {
    for (unsigned seed = 0; seed < 150; ++seed) {
        const Draw draw = seeded(seed);
        std::string recipe;
        const Type from =
            random_run(draw, static_cast<std::size_t>(draw(1, 30'000)), false, recipe);
        const Type to = random_run(draw, from.bytes(), true, recipe);
        SCOPED_TRACE(recipe);
        const bool small = from.bytes() <= 8192;
        const std::string staged = small ? "eager" : "pipeline";
        if (seed % 5 == 3) {
            exchange({Kind::device, from}, {Kind::host, to}, staged);
        } else if (seed % 5 == 4) {
            exchange({Kind::host, from}, {Kind::device, to}, "stock", staged);
        } else {
            exchange({Kind::device, from}, {Kind::device, to}, small ? "eager" : best_route());
        }
    }
}

TEST_F(Datatypes, F1_IntsArriveAsAVectorInOneKernel) {
    const Traffic traffic;
    exchange({Kind::device, {MPI_INT, 65536}},
             {Kind::device, Type::make(MPI_Type_vector, 16, 4096, 8192, MPI_INT)}, best_route());
    const bool in_place =
        std::getenv("UCXVMM_GPUDIRECT") != nullptr && traffic.on("pipeline").launches == 0;
    EXPECT_EQ(traffic.on(best_route()).launches,
              in_place || (sender && best_route() == "direct") ? 0U : 1U);
}

TEST_F(Datatypes, ManyIrregularBlocksTakeOneLaunch) {
    std::vector<int> lengths;
    std::vector<int> places;
    const Draw draw = seeded(1);
    for (int i = 0; i < 50'000; ++i) {
        lengths.push_back(draw(0, 4));
        places.push_back(i * 7919 % 50'000 * 5);
    }
    const Type ragged =
        Type::make(MPI_Type_indexed, 50'000, lengths.data(), places.data(), MPI_FLOAT);
    for (int round = 0; round < 2; ++round) {
        const Traffic traffic;
        exchange({Kind::device, ragged}, {Kind::device, ragged}, best_route());
        EXPECT_LE(traffic.on(best_route()).launches, 1U);
    }
}

TEST_F(Datatypes, ColumnsArriveAsRows) {
    const Type column = Type::make(MPI_Type_vector, 301, 1, 203, MPI_DOUBLE);
    const Type columns = Type::make(MPI_Type_create_resized, column, 0, 8).times(203);
    exchange({Kind::device, columns}, {Kind::device, {MPI_DOUBLE, 301 * 203}}, best_route());
    exchange({Kind::device, {MPI_DOUBLE, 301 * 203}}, {Kind::device, columns}, best_route());
    exchange({Kind::device, columns}, {Kind::device, columns}, best_route());
}

TEST_F(Datatypes, OffsetsBeyondFourGibibytes) {
    constexpr std::size_t kStride = std::size_t{5} << 30;
    constexpr int kBlock = 50'000;
    Reservation sparse(kStride + kGranule);
    sparse.map(0, kGranule, Kind::vmm_private);
    sparse.map(kStride, kGranule, Kind::vmm_private);
    const Type far = Type::make(MPI_Type_create_hvector_c, 2, kBlock,
                                -static_cast<MPI_Count>(kStride), MPI_BYTE);
    const Bytes message = pattern(std::size_t{2} * kBlock, 1);
    if (sender) {
        Memory source(Kind::device, message.size());
        source.write(message);
        EXPECT_EQ(MPI_Send(source.data(), 2 * kBlock, MPI_BYTE, peer, 0, comm), MPI_SUCCESS);
        return;
    }
    EXPECT_EQ(MPI_Recv(sparse.data() + kStride, 1, far, peer, 0, comm, &status), MPI_SUCCESS);
    Bytes received(message.size());
    copy(received.data(), sparse.data() + kStride, kBlock);
    copy(received.data() + kBlock, sparse.data(), kBlock);
    EXPECT_TRUE(same_bytes(received, message));
}

// Separate arrays under one type at MPI_BOTTOM: one after another, or a double from each in turn.
class Bottom : public Pair {
  protected:
    void exchange_arrays(const std::vector<Kind>& kinds, int doubles, bool interleaved,
                         const std::string& route) {
        std::vector<std::unique_ptr<Array>> arrays;
        std::vector<MPI_Aint> addresses;
        for (const Kind kind : kinds) {
            arrays.push_back(std::make_unique<Array>(kind, Type(MPI_DOUBLE, doubles),
                                                     sender ? 1 + arrays.size() : 0));
            MPI_Get_address(arrays.back()->data(), &addresses.emplace_back());
        }
        Type type = Type::make(MPI_Type_create_hindexed_block, static_cast<int>(kinds.size()),
                               interleaved ? 1 : doubles, addresses.data(), MPI_DOUBLE);
        if (interleaved) {
            type = Type::make(MPI_Type_create_resized, type, 0, 8).times(doubles);
        }
        const Traffic traffic;
        if (sender) {
            EXPECT_EQ(MPI_Send(MPI_BOTTOM, type.count, type, peer, 0, comm), MPI_SUCCESS);
        } else {
            EXPECT_EQ(MPI_Recv(MPI_BOTTOM, type.count, type, peer, 0, comm, &status), MPI_SUCCESS);
        }
        EXPECT_EQ(sender ? traffic.sent() : traffic.received(), route);
        EXPECT_LE(traffic.on(route).launches, interleaved ? 2U : 1U);
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            EXPECT_TRUE(arrays[i]->holds(message_of(arrays[i]->type, 1 + i))) << "array " << i;
        }
    }
};

TEST_F(Bottom, SeveralDeviceAllocationsShareALaunch) {
    for (const bool interleaved : {false, true}) {
        exchange_arrays(std::vector(6, Kind::device), 5000, interleaved, best_route());
    }
}

TEST_F(Bottom, AHundredAllocationsTakeOneLaunch) {
    exchange_arrays(std::vector(100, Kind::device), 100, false, staged_route());
}

TEST_F(Bottom, HostAndDeviceBlocksBothArrive) {
    for (const bool interleaved : {false, true}) {
        exchange_arrays({Kind::host, Kind::device, Kind::host}, 10, interleaved, "eager");
        exchange_arrays({Kind::host, Kind::device, Kind::pinned, Kind::vmm_host}, 5000, interleaved,
                        "pipeline");
    }
}

}  // namespace
}  // namespace kit
