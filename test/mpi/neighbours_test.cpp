// Neighbourhoods in which two edges join the same ranks, so that only order tells them apart.
#include "test/mpi/group.hpp"

namespace kit {
namespace {

class NeighbourCollectives : public Group {
  protected:
    // Block `i` is to come from this rank, which sends it as this block.
    struct Source {
        int rank;
        int block;
    };

    void use(MPI_Comm topology) {
        MPI_Comm_free(&comm);
        comm = topology;
    }

    // NOLINTNEXTLINE(readability-function-cognitive-complexity): COLLECTIVE holds three lambdas
    void expect_from(const std::vector<Source>& sources) {
        const int edges = static_cast<int>(sources.size());
        in_every_way([&] {
            const int each = bytes / 4;
            const auto first_of = [&](Source source) {
                return (source.rank * edges + source.block) * each;
            };
            std::vector<int> expected;
            for (const Source source : sources) {
                const auto block = source.rank == MPI_PROC_NULL ? counting(-1, each, 0)
                                                                : counting(first_of(source), each);
                expected.insert(expected.end(), block.begin(), block.end());
            }
            const Numbers in(counting(first_of({rank(), 0}), edges * each), kind);
            Numbers out(counting(-1, edges * each, 0), kind);
            const auto arrived = [&](int error) {
                const bool right = error == MPI_SUCCESS && out.get() == expected;
                out.set(counting(-1, edges * each, 0));
                return right;
            };
            const auto counts = counting(each, edges, 0);
            const auto places = counting(0, edges, each);
            const auto offsets = counting(0, edges, bytes);
            const std::vector<MPI_Aint> at(offsets.begin(), offsets.end());
            const std::vector<MPI_Datatype> types(sources.size(), MPI_INT);
            EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, in.data(), each,
                                           MPI_INT, out.data(), each, MPI_INT)));
            EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, in.data(),
                                           counts.data(), places.data(), MPI_INT, out.data(),
                                           counts.data(), places.data(), MPI_INT)));
            EXPECT_TRUE(arrived(COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, in.data(),
                                           counts.data(), at.data(), types.data(), out.data(),
                                           counts.data(), at.data(), types.data())));
        });
    }
};

TEST_F(NeighbourCollectives, AFaceArrivesFromTheOppositeDirection) {
    const int across = ranks() % 2 == 0 ? 2 : 1;
    const std::array sizes{across, 1, ranks() / across, 1, 1};
    const std::array periodic{1, 1, 1, 0, 1};
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Cart_create(comm, sizes.size(), sizes.data(), periodic.data(), 0, &grid);
    use(grid);
    std::vector<Source> sources;
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
        int below = 0;
        int above = 0;
        MPI_Cart_shift(comm, axis, 1, &below, &above);
        sources.insert(sources.end(), {{below, 2 * axis + 1}, {above, 2 * axis}});
    }
    expect_from(sources);
}

TEST_F(NeighbourCollectives, RepeatedEdgesOfAGraphKeepTheirOrder) {
    const int previous = (rank() + ranks() - 1) % ranks();
    const auto from = counting(previous, 3, 0);
    const auto to = counting((rank() + 1) % ranks(), 3, 0);
    MPI_Comm graph = MPI_COMM_NULL;
    MPI_Dist_graph_create_adjacent(comm, 3, from.data(), MPI_UNWEIGHTED, 3, to.data(),
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    use(graph);
    expect_from({{previous, 0}, {previous, 1}, {previous, 2}});
}

}  // namespace
}  // namespace kit
