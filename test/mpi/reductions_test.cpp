// The collectives that compute: their patterns, forms, costs and failures.
#include <numeric>

#include "test/mpi/reductions.hpp"

namespace kit {
namespace {

TEST_F(Reductions, Allreduce) {
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count() + 1), kind);
        EXPECT_EQ(
            COLLECTIVE(Allreduce, allreduce, in.data(), out.data(), count(), MPI_INT, MPI_SUM),
            MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(out.get(), overlaid(blank(count() + 1), sums(0, count())));
        EXPECT_EQ(
            COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, in.data(), count(), MPI_INT, MPI_SUM),
            MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(in.get(), sums(0, count()));
    });
}

TEST_F(Reductions, Reduce) {
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count()), kind);
        const bool mine = rank() == root;
        EXPECT_EQ(
            COLLECTIVE(Reduce, reduce, in.data(), out.data(), count(), MPI_INT, MPI_SUM, root),
            MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(out.get(), mine ? sums(0, count()) : blank(count()));
        EXPECT_EQ(COLLECTIVE(Reduce, reduce, mine ? MPI_IN_PLACE : in.data(),
                             mine ? in.data() : nullptr, count(), MPI_INT, MPI_SUM, root),
                  MPI_SUCCESS);
        EXPECT_EQ(in.get(), mine ? sums(0, count()) : terms(count()));
    });
}

TEST_F(Reductions, ReduceScatterWritesOnlyTheRanksShare) {
    in_every_way([&] {
        const int share = bytes / 4 + 1;
        const int all = ranks() * share;
        const Numbers in(terms(all), kind);
        const Numbers out(blank(all), kind);
        EXPECT_EQ(COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in.data(), out.data(),
                             share, MPI_INT, MPI_SUM),
                  MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(out.get(), overlaid(blank(all), sums(rank() * share, share)));
    });
}

TEST_F(Reductions, ReduceScatterInPlaceInUnevenShares) {
    in_every_way([&] {
        const std::vector<int> shares = counting(0, ranks(), bytes / 2 + 1);
        const int all = std::reduce(shares.begin(), shares.end());
        const auto mine = shares.begin() + rank();
        const Numbers data(terms(all), kind);
        EXPECT_EQ(COLLECTIVE(Reduce_scatter, reduce_scatter, MPI_IN_PLACE, data.data(),
                             shares.data(), MPI_INT, MPI_SUM),
                  MPI_SUCCESS);
        std::vector<int> results = data.get();
        results.resize(static_cast<std::size_t>(*mine));
        EXPECT_EQ(results, sums(std::reduce(shares.begin(), mine), *mine));
    });
}

TEST_F(Reductions, Scan) {
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count() + 1), kind);
        EXPECT_EQ(COLLECTIVE(Scan, scan, in.data(), out.data(), count(), MPI_INT, MPI_SUM),
                  MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(out.get(), overlaid(blank(count() + 1), sums(0, count(), rank() + 1)));
        EXPECT_EQ(COLLECTIVE(Scan, scan, MPI_IN_PLACE, in.data(), count(), MPI_INT, MPI_SUM),
                  MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(in.get(), sums(0, count(), rank() + 1));
    });
}

// The first rank's output is not touched.
TEST_F(Reductions, Exscan) {
    const Reservation hole(kGranule);
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count() + 1), kind);
        const bool first = rank() == 0;
        for (void* unused : {static_cast<void*>(hole.data()), static_cast<void*>(nullptr)}) {
            void* output = first ? unused : out.data();
            EXPECT_EQ(COLLECTIVE(Exscan, exscan, in.data(), output, count(), MPI_INT, MPI_SUM),
                      MPI_SUCCESS);
        }
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(out.get(), overlaid(blank(count() + 1), sums(0, first ? 0 : count(), rank())));
        EXPECT_EQ(COLLECTIVE(Exscan, exscan, MPI_IN_PLACE, in.data(), count(), MPI_INT, MPI_SUM),
                  MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_EQ(in.get(), first ? terms(count()) : sums(0, count(), rank()));
    });
}

TEST_F(Reductions, ScansOfPairsKeepTheirPadding) {
    in_every_way([&] {
        const Type all(MPI_DOUBLE_INT, count());
        const Bytes mine = own_pairs(all, count());
        Numbers data(mine, kind);
        EXPECT_EQ(COLLECTIVE(Scan, scan, MPI_IN_PLACE, data.data(), count(), all, MPI_MINLOC),
                  MPI_SUCCESS);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_TRUE(same_bytes(data.get(), located(mine, all, MPI_MINLOC, 0, count(), rank() + 1)));
        data.set(mine);
        EXPECT_EQ(COLLECTIVE(Exscan, exscan, MPI_IN_PLACE, data.data(), count(), all, MPI_MINLOC),
                  MPI_SUCCESS);
        EXPECT_TRUE(same_bytes(data.get(), located(mine, all, MPI_MINLOC, 0, count(), rank())));
    });
}

TEST_F(Reductions, AnUnmappedBufferFailsAScanFromItsRankOn) {
    const Reservation hole(kGranule);
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count()), kind);
        const void* source = rank() == root - 1 ? hole.data() : static_cast<void*>(in.data());
        const int error = COLLECTIVE(Scan, scan, source, out.data(), count(), MPI_INT, MPI_SUM);
        if (rank() >= root - 1) {
            EXPECT_EQ(class_of(error), rank() == root - 1 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
        } else {
            EXPECT_TRUE(error != MPI_SUCCESS || out.get() == sums(0, count(), rank() + 1));
        }
    });
}

TEST_F(Reductions, APersistentAllreduceSeesEachNewInput) {
    for (const int length : {3, kLarge}) {
        Numbers in(blank(length));
        const Numbers out(blank(length));
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        MPI_Allreduce_init(in.data(), out.data(), length, MPI_INT, MPI_MAX, comm, MPI_INFO_NULL,
                           &request);
        for (const int first : {100, 7, 50}) {
            in.set(counting(first + rank(), length));
            MPI_Start(&request);
            MPI_Wait(&request, &status);
            EXPECT_EQ(out.get(), counting(first + ranks() - 1, length));
        }
        MPI_Request_free(&request);
    }
}

// The request takes the place of a send that MPI_Start passes over.
TEST_F(Reductions, APersistentOneIsInactiveUntilItIsStarted) {
    in_every_way([&] {
        const Numbers data(terms(count()), kind);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        MPI_Send_init(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Allreduce_init(MPI_IN_PLACE, data.data(), count(), MPI_INT, MPI_SUM, comm,
                           MPI_INFO_NULL, &request);
        MPI_Wait(&request, &status);
        MPI_Start(&request);
        MPI_Wait(&request, &status);
        MPI_Request_free(&request);
        EXPECT_EQ(data.get(), sums(0, count()));
    });
}

// A type's attributes go when the last reference to it does.
TEST_F(Reductions, APersistentOneLetsGoOfItsType) {
    for (const int length : {3, kLarge}) {
        bool gone = false;
        int key = MPI_KEYVAL_INVALID;
        MPI_Type_create_keyval(
            MPI_TYPE_NULL_COPY_FN,
            [](MPI_Datatype, int, void* flag, void*) {
                *static_cast<bool*>(flag) = true;
                return MPI_SUCCESS;
            },
            &key, nullptr);
        MPI_Op keep = MPI_OP_NULL;
        MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, 1, &keep);
        {
            const Type all = Type::make(MPI_Type_contiguous, length, MPI_INT);
            MPI_Type_set_attr(all, key, &gone);
            const Numbers data(terms(length));
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Allreduce_init(MPI_IN_PLACE, data.data(), 1, all, keep, comm, MPI_INFO_NULL,
                               &request);
            MPI_Request_free(&request);
        }
        EXPECT_TRUE(gone);
        MPI_Op_free(&keep);
        MPI_Type_free_keyval(&key);
    }
}

TEST_F(Reductions, ALongOneTakesOneKernelToCompute) {
    const Numbers in(terms(count()));
    const Numbers out(blank(count()));
    const Traffic traffic;
    MPI_Allreduce(in.data(), out.data(), count(), MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(traffic.on("local").launches, 1);
    EXPECT_EQ(traffic.on("local").sent_bytes, 0);
}

TEST_F(Reductions, AShortOneTakesOneKernelEachWay) {
    const Numbers data(terms(3));
    const Traffic traffic;
    MPI_Allreduce(MPI_IN_PLACE, data.data(), 3, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(traffic.on("local").launches, 2);
    EXPECT_EQ(traffic.sent(), "stock+local");
}

TEST_F(Reductions, WithoutDeviceMemoryForItsTemporaries) {
    NEEDS_SIMULATED_DRIVER("to fail an allocation");
    bytes = 9'000'000;  // beyond what earlier tests have left in the pool
    const Numbers data(terms(count()));
    const Failing failing("cuMemAlloc");
    const Traffic traffic;
    const int error = MPI_Allreduce(MPI_IN_PLACE, data.data(), count(), MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(error, MPI_SUCCESS) << text_of(error);
    EXPECT_GT(traffic.on("pipeline").received_bytes, 0);
    EXPECT_TRUE(data.get() == sums(0, count()));
}

TEST_F(Reductions, OfMoreThanFitsInOnePass) {
    constexpr int kCount = 9'000'001;
    const Numbers data(terms(kCount));
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, data.data(), kCount, MPI_INT, MPI_SUM, comm),
              MPI_SUCCESS);
    EXPECT_TRUE(data.get() == sums(0, kCount));
}

TEST_F(Reductions, AnUnmappedBufferFailsOnEveryRank) {
    const Reservation hole(kGranule);
    in_every_way([&] {
        const Numbers in(terms(count()), kind);
        const Numbers out(blank(count()), kind);
        const void* source = rank() == root ? hole.data() : static_cast<void*>(in.data());
        const int error =
            COLLECTIVE(Allreduce, allreduce, source, out.data(), count(), MPI_INT, MPI_SUM);
        EXPECT_EQ(class_of(error), rank() == root ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
    });
}

}  // namespace
}  // namespace kit
