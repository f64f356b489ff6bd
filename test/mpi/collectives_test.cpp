// The collectives that move data. Blocks have gaps, and other gaps where they arrive.
#include <list>

#include "test/mpi/every_collective.hpp"

namespace kit {
namespace {

std::uint64_t seed_of(int rank) {
    return static_cast<std::uint64_t>(rank) + 1;
}

class Collectives : public Group {
  protected:
    [[nodiscard]] Type sent(int blocks = 1) const { return Type::strided(bytes, 8).times(blocks); }
    [[nodiscard]] Type received(int blocks = 1) const {
        return Type::strided(bytes, 20).times(blocks);
    }

    // One block of a rank's array.
    [[nodiscard]] Bytes block(const Type& type, int owner, int index) const {
        const Bytes all = message_of(type, seed_of(owner));
        const auto first = all.begin() + std::ptrdiff_t{index} * bytes;
        return {first, first + bytes};
    }

    static Bytes joined(int count, const std::function<Bytes(int)>& part) {
        Bytes all;
        for (int i = 0; i < count; ++i) {
            const Bytes next = part(i);
            all.insert(all.end(), next.begin(), next.end());
        }
        return all;
    }

    // One block for each rank, in reverse order.
    const std::vector<int> ones = counting(1, ranks(), 0);
    const std::vector<int> backwards = counting(ranks() - 1, ranks(), -1);
    const int root = ranks() / 2;
};

TEST_F(Collectives, Broadcast) {
    in_every_way([&] {
        // The second is long enough to be scattered among five ranks or more.
        for (const int blocks : {1, ranks()}) {
            const Type plain(MPI_INT, blocks * bytes / 4);
            const Array array(kind,
                              rank() == root    ? sent(blocks)
                              : rank() % 2 == 0 ? received(blocks)
                                                : plain,
                              seed_of(rank()));
            EXPECT_EQ(COLLECTIVE(Bcast, bcast, array.data(), array.type.count, array.type, root),
                      MPI_SUCCESS);
            EXPECT_TRUE(array.holds(message_of(sent(blocks), seed_of(root))));
            EXPECT_TRUE(stayed_on_the_device());
        }
    });
}

TEST_F(Collectives, Allgather) {
    in_every_way([&] {
        const Array in(kind, sent(), seed_of(rank()));
        Array out(kind, received(ranks()));
        EXPECT_EQ(COLLECTIVE(Allgather, allgather, in.data(), 1, in.type, out.data(), 1, out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(joined(ranks(), [&](int i) { return block(in.type, i, 0); })));
        EXPECT_TRUE(stayed_on_the_device());

        out.refill(seed_of(rank()));
        EXPECT_EQ(COLLECTIVE(Allgatherv, allgatherv, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out.data(),
                             ones.data(), backwards.data(), out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(
            out.holds(joined(ranks(), [&](int i) { return block(out.type, ranks() - 1 - i, i); })));
        EXPECT_TRUE(stayed_on_the_device());
    });
}

TEST_F(Collectives, AllgatherWithRanksThatGiveNothing) {
    in_every_way([&] {
        const int blocks = 2 * ranks();
        std::vector<int> counts = counting(0, ranks(), 0);
        counts.at(static_cast<std::size_t>(root)) = blocks;
        const Array in(kind, sent(blocks), seed_of(rank()));
        const Array out(kind, received(blocks));
        const std::vector<int> places = counting(0, ranks(), 0);
        EXPECT_EQ(COLLECTIVE(Allgatherv, allgatherv, in.data(), rank() == root ? blocks : 0,
                             in.type, out.data(), counts.data(), places.data(), out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(message_of(in.type, seed_of(root))));
    });
}

TEST_F(Collectives, Alltoall) {
    in_every_way([&] {
        const Array in(kind, sent(ranks()), seed_of(rank()));
        Array out(kind, received(ranks()));
        EXPECT_EQ(COLLECTIVE(Alltoall, alltoall, in.data(), 1, in.type, out.data(), 1, out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(joined(ranks(), [&](int i) { return block(in.type, i, rank()); })));
        EXPECT_TRUE(stayed_on_the_device());

        out.refill(seed_of(rank()));
        EXPECT_EQ(COLLECTIVE(Alltoall, alltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out.data(), 1,
                             out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(joined(ranks(), [&](int i) { return block(out.type, i, rank()); })));
        EXPECT_TRUE(stayed_on_the_device());
    });
}

TEST_F(Collectives, AlltoallvAndAlltoallw) {
    in_every_way([&] {
        const Array in(kind, sent(ranks()), seed_of(rank()));
        Array out(kind, received(ranks()));
        const auto offsets = [](const Type& type) {
            const auto extent = static_cast<int>(type.extent());
            return counting((ranks() - 1) * extent, ranks(), -extent);
        };
        const std::vector<int> in_offsets = offsets(in.type);
        const std::vector<int> out_offsets = offsets(out.type);
        const std::vector<MPI_Datatype> in_types(ones.size(), in.type);
        const std::vector<MPI_Datatype> out_types(ones.size(), out.type);
        for (const void* source : {in.data(), MPI_IN_PLACE}) {
            const Bytes expected = joined(ranks(), [&](int i) {
                return block(source == MPI_IN_PLACE ? out.type : in.type, ranks() - 1 - i,
                             ranks() - 1 - rank());
            });
            out.refill(seed_of(rank()));
            EXPECT_EQ(COLLECTIVE(Alltoallv, alltoallv, source, ones.data(), backwards.data(),
                                 in.type, out.data(), ones.data(), backwards.data(), out.type),
                      MPI_SUCCESS);
            EXPECT_TRUE(out.holds(expected));
            EXPECT_TRUE(stayed_on_the_device());
            out.refill(seed_of(rank()));
            EXPECT_EQ(COLLECTIVE(Alltoallw, alltoallw, source, ones.data(), in_offsets.data(),
                                 in_types.data(), out.data(), ones.data(), out_offsets.data(),
                                 out_types.data()),
                      MPI_SUCCESS);
            EXPECT_TRUE(out.holds(expected));
            EXPECT_TRUE(stayed_on_the_device());
        }
    });
}

// From four ranks up, MPICH's gather sends one type that spans our buffer and its own on the host.
TEST_F(Collectives, GatherAndScatter) {
    in_every_way([&] {
        Array one(kind, sent(), seed_of(rank()));
        Array all(kind, received(ranks()), seed_of(rank()));
        const auto gathered = [&](bool reversed) {
            return joined(rank() == root ? ranks() : 0, [&](int i) {
                return block(one.type, reversed ? ranks() - 1 - i : i, 0);
            });
        };
        EXPECT_EQ(
            COLLECTIVE(Gather, gather, one.data(), 1, one.type, all.data(), 1, all.type, root),
            MPI_SUCCESS);
        EXPECT_TRUE(all.holds(gathered(false)));
        EXPECT_EQ(COLLECTIVE(Gatherv, gatherv, one.data(), 1, one.type, all.data(), ones.data(),
                             backwards.data(), all.type, root),
                  MPI_SUCCESS);
        EXPECT_TRUE(all.holds(gathered(true)));

        all.refill(seed_of(rank()));
        EXPECT_EQ(COLLECTIVE(Scatterv, scatterv, all.data(), ones.data(), backwards.data(),
                             all.type, one.data(), 1, one.type, root),
                  MPI_SUCCESS);
        EXPECT_TRUE(one.holds(block(all.type, root, ranks() - 1 - rank())));
        one.refill(0);
        EXPECT_EQ(COLLECTIVE(Scatter, scatter, all.data(), 1, all.type,
                             rank() == root ? MPI_IN_PLACE : one.data(), 1, one.type, root),
                  MPI_SUCCESS);
        EXPECT_TRUE(one.holds(rank() == root ? Bytes{} : block(all.type, root, rank())));
    });
}

// Each rank hears from the one before it and, if there are more than two, the one after it.
TEST_F(Collectives, Neighbourhoods) {
    const int degree = std::min(2, ranks() - 1);
    const std::array sources = {(rank() + ranks() - 1) % ranks(), (rank() + 1) % ranks()};
    const std::array destinations = {sources[1], sources[0]};
    MPI_Comm plain = comm;
    MPI_Dist_graph_create_adjacent(plain, degree, sources.data(), ones.data(), degree,
                                   destinations.data(), ones.data(), MPI_INFO_NULL, 0, &comm);
    MPI_Comm_free(&plain);
    in_every_way([&] {
        const Array in(kind, sent(degree), seed_of(rank()));
        Array out(kind, received(degree));
        const auto arrived = [&](int error, int stride) {
            EXPECT_EQ(error, MPI_SUCCESS);
            EXPECT_TRUE(stayed_on_the_device());
            const auto result = out.holds(joined(degree, [&](int i) {
                return block(in.type, sources.at(static_cast<std::size_t>(i)), i * stride);
            }));
            out.refill(0);
            return result;
        };
        const std::array places = {0, 1};
        const std::array<MPI_Aint, 2> in_offsets = {0, in.type.extent()};
        const std::array<MPI_Aint, 2> out_offsets = {0, out.type.extent()};
        const std::array<MPI_Datatype, 2> in_types = {in.type, in.type};
        const std::array<MPI_Datatype, 2> out_types = {out.type, out.type};
        EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_allgather, neighbor_allgather, in.data(), 1,
                                       in.type, out.data(), 1, out.type),
                            0));
        EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, in.data(), 1,
                                       in.type, out.data(), ones.data(), places.data(), out.type),
                            0));
        EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, in.data(), 1, in.type,
                                       out.data(), 1, out.type),
                            1));
        EXPECT_TRUE(arrived(
            COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, in.data(), ones.data(),
                       places.data(), in.type, out.data(), ones.data(), places.data(), out.type),
            1));
        EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, in.data(),
                                       ones.data(), in_offsets.data(), in_types.data(), out.data(),
                                       ones.data(), out_offsets.data(), out_types.data()),
                            1));
    });
}

TEST_F(Collectives, BetweenTwoGroups) {
    MPI_Comm plain = comm;
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(plain, rank() % 2, rank(), &half);
    MPI_Intercomm_create(half, 0, plain, 1 - rank() % 2, 0, &comm);
    MPI_Comm_free(&half);
    MPI_Comm_free(&plain);
    int others = 0;
    MPI_Comm_remote_size(comm, &others);
    in_every_way([&] {
        const Array in(kind, sent(), seed_of(rank()));
        const Array out(kind, received(others));
        EXPECT_EQ(COLLECTIVE(Allgather, allgather, in.data(), 1, in.type, out.data(), 1, out.type),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(
            joined(others, [&](int i) { return block(in.type, 2 * i + 1 - rank() % 2, 0); })));

        const Numbers sums(counting(1, bytes, 0), kind);
        const Numbers terms(counting(0, bytes), kind);
        EXPECT_EQ(
            COLLECTIVE(Allreduce, allreduce, terms.data(), sums.data(), bytes, MPI_INT, MPI_SUM),
            MPI_SUCCESS);
        EXPECT_EQ(sums.get(), counting(0, bytes, others));
    });
}

TEST_F(Collectives, SeveralAtOnceWithTypesThatAreAlreadyFreed) {
    std::list<Array> arrays;
    std::vector<MPI_Request> requests(static_cast<std::size_t>(2 * ranks()));
    for (MPI_Request& request : requests) {
        const Array& array = arrays.emplace_back(Kind::device, sent(ranks()), seed_of(rank()));
        MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, array.data(), 1, sent(), comm, &request);
    }
    MPI_Status status;
    std::for_each(requests.rbegin(), requests.rend(),
                  [&](MPI_Request& request) { MPI_Wait(&request, &status); });
    const Bytes expected = joined(ranks(), [&](int i) { return block(sent(ranks()), i, rank()); });
    for (const Array& array : arrays) {
        EXPECT_TRUE(array.holds(expected));
    }
}

TEST_F(Collectives, AnUnmappedBufferFailsOnEveryRankThatNeedsIt) {
    const Reservation hole(kGranule);
    const Array array(Kind::device, sent());
    for (const Form each : {Form::blocking, Form::nonblocking, Form::persistent}) {
        form = each;
        const int error = COLLECTIVE(Bcast, bcast, rank() == root ? hole.data() : array.data(), 1,
                                     array.type, root);
        EXPECT_EQ(class_of(error), rank() == root ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
        EXPECT_TRUE(array.untouched());
    }
}

using PersistentCollectives = EveryCollective;

TEST_F(PersistentCollectives, ReadTheirInputAtEachStart) {
    const auto check_call = [&](const Call& call) {
        before_start = [&] { prepare(call); };
        expect_success(call);
    };
    for_each(within_a_group(), check_call);
    split_in_two();
    for_each(between_groups(), check_call);
}

}  // namespace
}  // namespace kit
