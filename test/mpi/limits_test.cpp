// Datatypes past the stated limits, or too large for the memory that is left.
#include "test/mpi/allocations.hpp"
#include "test/mpi/group.hpp"

namespace kit {
namespace {

class Limits : public Pair {
  protected:
    // Wraps a type with a gap so many times.
    template <class Wrap>
    static Type nested(int levels, Wrap wrap) {
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        for (int level = 0; level < levels; ++level) {
            MPI_Datatype inner = type;
            wrap(inner, &type);
            MPI_Type_free(&inner);
        }
        return Type::adopt(type);
    }

    void expect_refusal(const Type& type, const std::string& cause) {
        const Array array(Kind::device, type);
        const Allocations allocations;
        const int error = sender ? send(array) : receive(array);
        EXPECT_EQ(class_of(error), MPI_ERR_TYPE);
        EXPECT_NE(text_of(error).find(cause), std::string::npos) << text_of(error);
        EXPECT_LT(allocations.bytes(), 4U << 20U);
        EXPECT_EQ(
            class_of(MPI_Sendrecv_replace(array.data(), 1, type, peer, 0, peer, 0, comm, &status)),
            MPI_ERR_TYPE);
        MPI_Barrier(comm);
        int found = 0;
        MPI_Iprobe(peer, 0, comm, &found, &status);
        EXPECT_EQ(found, 0);
        MPI_Barrier(comm);
    }
};

// Too many to be spliced into the next level.
constexpr int kMembers = 18;

void add_members(MPI_Datatype inner, MPI_Datatype* outer) {
    MPI_Aint low = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(inner, &low, &extent);
    std::vector<MPI_Datatype> types{inner};
    std::vector<MPI_Aint> places{0};
    for (MPI_Aint i = 1; i < kMembers; ++i) {
        types.push_back(MPI_INT);
        places.push_back(extent + 8 * i);
    }
    MPI_Type_create_struct(kMembers, counting(1, kMembers, 0).data(), places.data(), types.data(),
                           outer);
}

TEST_F(Limits, OfNestedConstructors) {
    expect_refusal(nested(1100, MPI_Type_dup), "1000 constructors");
    const End within{Kind::device, nested(999, MPI_Type_dup)};
    exchange(within, within, "eager");
}

TEST_F(Limits, OfLevelsOfGaps) {
    expect_refusal(nested(300, add_members), "256 levels");
    // MPICH's own packing cannot go this deep. Each int holds its place, so the order shows.
    const Type type = nested(250, add_members);
    const auto ints = static_cast<int>(type.bytes() / sizeof(int));
    const Numbers<int> from(counting(0, static_cast<int>(type.extent()) / 4));
    const Numbers<int> to(counting(0, ints, 0));
    EXPECT_EQ(MPI_Sendrecv(from.data(), 1, type, peer, 0, to.data(), ints, MPI_INT, peer, 0, comm,
                           &status),
              MPI_SUCCESS);
    std::vector<int> places{0, 2};
    while (std::ssize(places) < ints) {
        places.push_back(places.back() + (places.size() % (kMembers - 1) == 2 ? 3 : 2));
    }
    EXPECT_TRUE(to.get() == places);
}

TEST_F(Limits, ATypeThatOneSideHasNoRoomForIsAnErrorAtBoth) {
    for (const bool at_sender : {true, false}) {
        const Array array(Kind::device,
                          sender == at_sender ? Type::scattered(kLarge) : Type(MPI_BYTE, kLarge));
        {
            const Allocations scarce(sender == at_sender ? 0 : -1, Allocations::Lack::lasting);
            const int error = sender ? send(array) : receive(array);
            EXPECT_EQ(class_of(error), MPI_ERR_NO_MEM) << text_of(error);
        }
        EXPECT_TRUE(array.untouched());
        const End table{Kind::device, Type::scattered(kLarge)};
        exchange(table, table, best_route());
    }
}

}  // namespace
}  // namespace kit
