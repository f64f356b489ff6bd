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

// Each block has an allocation and a type of its own, and goes to the next rank or the one after.
class MergedCollectives : public Group {
  protected:
    static constexpr int kEdges = 6;

    struct Side {
        std::vector<std::unique_ptr<Array>> arrays;
        std::vector<int> peers;
        std::vector<int> counts;
        std::vector<MPI_Aint> places;
        std::vector<MPI_Datatype> types;

        void add(Kind memory, const Type& type, int peer) {
            const Array& array = *arrays.emplace_back(std::make_unique<Array>(memory, type));
            peers.push_back(peer % ranks());
            counts.push_back(type.count);
            places.push_back(reinterpret_cast<MPI_Aint>(array.data()));
            types.push_back(type);
        }
    };

    static int size_of(int edge) {
        return edge == 2 ? 0 : (edge % 2 == 0 ? 24 : 4800) * (edge + 1);
    }

    // Returns how many messages this rank sent in the last run.
    std::uint64_t run_often(Kind from, Kind to, int spare_bytes = 0) {
        Side out;
        Side in;
        for (int edge = 0; edge < kEdges; ++edge) {
            const int hop = edge % 3 == 0 ? 2 : 1;
            const int size = size_of(edge);
            out.add(from, size > 0 ? Type::strided(size, edge < 3 ? 8 : 24) : Type(MPI_BYTE, 0),
                    rank() + hop);
            in.add(to, edge % 2 == 0 ? Type(MPI_BYTE, size) : Type::strided(size + spare_bytes, 16),
                   rank() + 2 * ranks() - hop);
        }
        MPI_Comm graph = MPI_COMM_NULL;
        MPI_Dist_graph_create_adjacent(comm, kEdges, in.peers.data(), MPI_UNWEIGHTED, kEdges,
                                       out.peers.data(), MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Neighbor_alltoallw_init(
            MPI_BOTTOM, out.counts.data(), out.places.data(), out.types.data(), MPI_BOTTOM,
            in.counts.data(), in.places.data(), in.types.data(), graph, MPI_INFO_NULL, &request);
        std::uint64_t sent = 0;
        for (std::uint64_t round = 1; round <= 4; ++round) {
            const auto seed = [&](std::size_t edge, int of) {
                return round + 10 * edge + 100 * static_cast<std::uint64_t>(of);
            };
            for (std::size_t edge = 0; edge < kEdges; ++edge) {
                if (round == 3 && from == Kind::vmm && edge % 2 == 1) {
                    out.arrays[edge]->remap();
                    in.arrays[edge]->remap();
                }
                out.arrays[edge]->refill(seed(edge, rank()));
            }
            const Traffic traffic;
            MPI_Start(&request);
            EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
            sent = 0;
            for (const char* route : {"eager", "direct", "relay", "pipeline"}) {
                sent += traffic.on(route).sent_messages;
            }
            for (std::size_t edge = 0; edge < kEdges; ++edge) {
                EXPECT_TRUE(in.arrays[edge]->holds(
                    message_of(out.arrays[edge]->type, seed(edge, in.peers[edge]))))
                    << round << ' ' << edge;
            }
        }
        MPI_Request_free(&request);
        MPI_Comm_free(&graph);
        return sent;
    }
};

TEST_F(MergedCollectives, AreOneMessageForEachPeer) {
    for (const Kind both : {Kind::device, Kind::vmm, Kind::pool, Kind::managed}) {
        EXPECT_EQ(run_often(both, both), 2U);
    }
}

TEST_F(MergedCollectives, StayApartIfAReceiveIsLonger) {
    EXPECT_GT(run_often(Kind::device, Kind::device, 32), 2U);
}

TEST_F(MergedCollectives, StayApartIfOneEndIsOnTheHost) {
    EXPECT_GT(run_often(Kind::device, Kind::host), 2U);
    run_often(rank() == 0 ? Kind::host : Kind::device, Kind::device);
}

}  // namespace
}  // namespace kit
