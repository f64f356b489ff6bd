#include "test/mpi/every_collective.hpp"

namespace kit {

#define CALL(Name, name, ...)                                                    \
    Call {                                                                       \
#Name, [this]([[maybe_unused]] const void* in,                           \
                      void* out) { return COLLECTIVE(Name, name, __VA_ARGS__); } \
    }

void EveryCollective::SetUp() {
    Group::SetUp();
    const int size = ranks();
    const int periodic = 1;
    MPI_Comm_free(&comm);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &comm);
}

// Those that move data have gaps, so that MPICH packs.
std::vector<Call> EveryCollective::between_groups() {
    return {CALL(Allgather, allgather, in, n_, spaced_, out, n_, spaced_),
            CALL(Allgatherv, allgatherv, in, n_, spaced_, out, ns_.data(), at_.data(), spaced_),
            CALL(Alltoall, alltoall, in, n_, spaced_, out, n_, spaced_),
            CALL(Alltoallv, alltoallv, in, ns_.data(), at_.data(), spaced_, out, ns_.data(),
                 at_.data(), spaced_),
            CALL(Alltoallw, alltoallw, in, ns_.data(), bytes_.data(), types_.data(), out,
                 ns_.data(), bytes_.data(), types_.data()),
            CALL(Allreduce, allreduce, in, out, n_, MPI_INT, MPI_SUM)};
}

std::vector<Call> EveryCollective::within_a_group() {
    std::vector<Call> calls = between_groups();
    calls.insert(
        calls.end(),
        {CALL(Bcast, bcast, rank() == 0 ? const_cast<void*>(in) : out, n_, spaced_, 0),
         CALL(Gather, gather, in, n_, spaced_, out, n_, spaced_, 0),
         CALL(Gatherv, gatherv, in, n_, spaced_, out, ns_.data(), at_.data(), spaced_, 0),
         CALL(Scatter, scatter, in, n_, spaced_, out, n_, spaced_, 0),
         CALL(Scatterv, scatterv, in, ns_.data(), at_.data(), spaced_, out, n_, spaced_, 0),
         CALL(Reduce, reduce, in, out, n_, MPI_INT, MPI_SUM, 0),
         CALL(Reduce_scatter, reduce_scatter, in, out, ns_.data(), MPI_INT, MPI_SUM),
         CALL(Reduce_scatter_block, reduce_scatter_block, in, out, n_, MPI_INT, MPI_SUM),
         CALL(Scan, scan, in, out, n_, MPI_INT, MPI_SUM),
         CALL(Exscan, exscan, in, out, n_, MPI_INT, MPI_SUM),
         CALL(Neighbor_allgather, neighbor_allgather, in, n_, spaced_, out, n_, spaced_),
         CALL(Neighbor_allgatherv, neighbor_allgatherv, in, n_, spaced_, out, ns_.data(),
              at_.data(), spaced_),
         CALL(Neighbor_alltoall, neighbor_alltoall, in, n_, spaced_, out, n_, spaced_),
         CALL(Neighbor_alltoallv, neighbor_alltoallv, in, ns_.data(), at_.data(), spaced_, out,
              ns_.data(), at_.data(), spaced_),
         CALL(Neighbor_alltoallw, neighbor_alltoallw, in, ns_.data(), wide_.data(), types_.data(),
              out, ns_.data(), wide_.data(), types_.data())});
    return calls;
}

void EveryCollective::for_each(const std::vector<Call>& calls,
                               const std::function<void(const Call&)>& body) {
    for (const int count : {1, 10, 3000}) {
        n_ = count;
        ns_ = counting(count, ranks(), 0);
        at_ = counting(0, ranks(), count);
        bytes_ = counting(0, ranks(), 8 * count);
        wide_.assign(bytes_.begin(), bytes_.end());
        in_ = std::make_unique<Numbers<int>>(blank());
        out_ = std::make_unique<Numbers<int>>(blank());
        for (const Form each : {Form::blocking, Form::nonblocking, Form::persistent}) {
            form = each;
            for (const Call& call : calls) {
                SCOPED_TRACE(testing::Message() << call.name << " of " << count << " in form "
                                                << static_cast<int>(form));
                body(call);
            }
        }
    }
}

void EveryCollective::prepare(const Call& call) {
    const std::vector<int> data = counting(1000 * rank() + ++round_, 2 * n_ * ranks());
    expected_ = blank();
    const Form tested = std::exchange(form, Form::blocking);
    EXPECT_EQ(call.make(data.data(), expected_.data()), MPI_SUCCESS);
    form = tested;
    in_->set(data);
    out_->set(blank());
}

void EveryCollective::expect_success(const Call& call) {
    prepare(call);
    EXPECT_EQ(call.make(in(), out()), MPI_SUCCESS);
    EXPECT_TRUE(out_is_right());
}

void EveryCollective::split_in_two() {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank() % 2, 0, &half);
    MPI_Comm_free(&comm);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank() % 2, 0, &comm);
    MPI_Comm_free(&half);
}

}  // namespace kit
