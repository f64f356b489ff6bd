// The collectives that compute.
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "test/mpi/group.hpp"

namespace kit {
namespace {

constexpr int kUntouched = -7;

class Reductions : public Group {
  protected:
    // Not a multiple of anything, so that pieces are uneven.
    [[nodiscard]] int count() const { return ranks() * bytes / 4 + 1; }

    static std::vector<int> terms(int count) { return counting(1000 * rank(), count); }
    // From `first` on, of the terms of the first `over` ranks.
    static std::vector<int> sums(int first, int count, int over = ranks()) {
        return counting(500 * over * (over - 1) + first * over, count, over);
    }
    static std::vector<int> blank(int count) { return counting(kUntouched, count, 0); }
    static std::vector<int> overlaid(std::vector<int> all, const std::vector<int>& front) {
        std::copy(front.begin(), front.end(), all.begin());
        return all;
    }

    static Bytes own_pairs(MPI_Datatype type, int count, int of = rank()) {
        return pairs(type, count, static_cast<std::uint64_t>(of) + 1);
    }
    // `into`, with `share` of the pairs from `first` on that MPICH finds among the first `over`
    // ranks. The padding stays.
    static Bytes located(Bytes into, const Type& all, MPI_Op op, int first, int share,
                         int over = ranks()) {
        Bytes best = own_pairs(all, all.count, 0);
        for (int each = 1; each < over; ++each) {
            MPI_Reduce_local(own_pairs(all, all.count, each).data(), best.data(), all.count, all,
                             op);
        }
        MPI_Sendrecv(best.data() + first * all.extent(), share, all, 0, 0, into.data(), share, all,
                     0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        return into;
    }

    // Whether all ranks pass the same.
    template <class T>
    [[nodiscard]] bool same_everywhere(const std::vector<T>& values) const {
        std::vector<T> first = values;
        const std::size_t size = sizeof(T) * values.size();
        MPI_Bcast(first.data(), static_cast<int>(size), MPI_BYTE, 0, comm);
        return std::memcmp(first.data(), values.data(), size) == 0;
    }

    // Repeats one in place until no rank copies, since they map only a buffer that they have seen
    // before. Between nodes a short one does go through the host. The memory is VMM, because an IPC
    // handle may not open while another VCI maps what earlier tests have freed.
    template <class T>
    void expect_allreduce_on_the_gpu(const std::vector<T>& input, int length, MPI_Datatype type,
                                     MPI_Op op, const std::vector<T>& expected) {
        Numbers data(input, Kind::vmm);
        const bool may_copy = best_route() != "direct" && length < kLarge;
        bool copied = true;
        for (int round = 0; round < (may_copy ? 1 : 100) && copied; ++round) {
            data.set(input);
            const Traffic traffic;
            EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, data.data(), length, type, op, comm),
                      MPI_SUCCESS);
            copied = traffic.on("local").sent_bytes > 0;
            EXPECT_TRUE(data.get() == expected) << length << " in round " << round;
            MPI_Allreduce(MPI_IN_PLACE, &copied, 1, MPI_CXX_BOOL, MPI_LOR, comm);
        }
        EXPECT_TRUE(may_copy || !copied) << length << " went through the host";
    }

    const int root = ranks() / 2;
};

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

// Each element is the second of three ints. Keeping the left operand does not commute.
// For elements that are three integers apart, and have only the one at this index.
template <std::ptrdiff_t Index>
MPI_Op keeping_left() {
    MPI_Op made = MPI_OP_NULL;
    MPI_Op_create(
        // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
        [](void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
            for (std::ptrdiff_t i = 0; i < *count; ++i) {
                static_cast<int*>(inout)[3 * i + Index] = static_cast<int*>(in)[3 * i + Index];
            }
        },
        0, &made);
    return made;
}

TEST_F(Reductions, AUsersOperationOnATypeWithGaps) {
    MPI_Op keep_left = keeping_left<1>();
    const int second = 1;
    const Type middle = Type::make(MPI_Type_create_indexed_block, 1, 1, &second, MPI_INT);
    in_every_way([&] {
        const Type type =
            Type::make(MPI_Type_create_resized, MPI_Datatype{middle}, 0, 12).times(count());
        const Array in(kind, type, static_cast<std::uint64_t>(rank()) + 1);
        const Array out(kind, type);
        EXPECT_EQ(COLLECTIVE(Allreduce, allreduce, in.data(), out.data(), count(), type, keep_left),
                  MPI_SUCCESS);
        EXPECT_TRUE(out.holds(message_of(type, 1)));
    });
    MPI_Op_free(&keep_left);
}

TEST_F(Reductions, AnOperationThatDoesNotCommuteIsScatteredOverPaddedElements) {
    MPI_Op keep_left = keeping_left<0>();
    const Type padded = Type::make(MPI_Type_create_resized, MPI_INT, 0, 12);
    in_every_way([&] {
        const Type all = padded.times(count() * ranks());
        const Array in(kind, all, static_cast<std::uint64_t>(rank()) + 1);
        const Bytes first = message_of(all, 1);
        const std::ptrdiff_t block = std::ssize(first) / ranks();
        const Bytes mine(first.begin() + rank() * block, first.begin() + (rank() + 1) * block);
        const std::vector counts(static_cast<std::size_t>(ranks()), count());
        for (const bool alike : {true, false}) {
            const Array out(kind, padded.times(count()));
            EXPECT_EQ(alike ? COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in.data(),
                                         out.data(), count(), padded, keep_left)
                            : COLLECTIVE(Reduce_scatter, reduce_scatter, in.data(), out.data(),
                                         counts.data(), padded, keep_left),
                      MPI_SUCCESS);
            EXPECT_TRUE(out.holds(mine));
        }
    });
    MPI_Op_free(&keep_left);
}

TEST_F(Reductions, ElementsThatRunBackwardsAreRefused) {
    MPI_Op keep_left = keeping_left<0>();
    const Type backwards = Type::make(MPI_Type_create_resized, MPI_INT, 0, -12).times(100);
    const Array array(Kind::host, backwards);
    const int error = MPI_Allreduce(MPI_IN_PLACE, array.data(), 100, backwards, keep_left, comm);
    EXPECT_EQ(class_of(error), MPI_ERR_TYPE);
    MPI_Op_free(&keep_left);
}

// Quarters up to 100, whose sums over five ranks or fewer are exact.
TEST_F(Reductions, HalvesAreGatheredAndSummedOnTheGpu) {
    const auto halves = [](int count, int first_rank, int end_rank) {
        std::vector<std::uint16_t> bits;
        for (int i = 0; i < count; ++i) {
            int quarters = 0;
            for (int each = first_rank; each < end_rank; ++each) {
                quarters += (i + 7 * each) % (ranks() <= 5 ? 401 : 2048 / ranks());
            }
            bits.push_back(kHalf.nearest(quarters / 4.0));
        }
        return bits;
    };
    for (const int length : {3, 100'001}) {
        const Numbers data(halves(length, rank(), rank() + 1));
        std::vector<std::uint16_t> all;
        for (int each = 0; each < ranks(); ++each) {
            std::ranges::copy(halves(length, each, each + 1), std::back_inserter(all));
        }
        const Numbers gathered(std::vector<std::uint16_t>(all.size()));
        MPI_Allgather(data.data(), length, MPIX_C_FLOAT16, gathered.data(), length, MPIX_C_FLOAT16,
                      comm);
        EXPECT_TRUE(gathered.get() == all);
        expect_allreduce_on_the_gpu(data.get(), length, MPIX_C_FLOAT16, MPI_SUM,
                                    halves(length, 0, ranks()));
    }
}

// Products that round, overflow and make NaNs.
TEST_F(Reductions, HalvesGiveTheSameBitsInAnyMemory) {
    in_every_way([&] {
        const Bytes factors =
            pattern(2 * static_cast<std::size_t>(2 * count()), static_cast<std::uint64_t>(rank()));
        const auto product = [&](Kind where) {
            const Numbers data(factors, where);
            EXPECT_EQ(COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, data.data(), 2 * count(),
                                 MPIX_C_FLOAT16, MPI_PROD),
                      MPI_SUCCESS);
            return data.get();
        };
        // Short ones, as all these are if they block, may take different algorithms. Those differ
        // in their order beyond two ranks.
        const Bytes on_host = product(Kind::host);
        const Bytes here = product(kind);
        EXPECT_TRUE(stayed_on_the_device());
        EXPECT_TRUE(same_everywhere(here));
        EXPECT_TRUE(here == on_host || (ranks() > 2 && (bytes < kSmall || form == Form::blocking)));
    });
}

TEST_F(Reductions, PairsAreLocatedOnTheGpu) {
    for (const MPI_Datatype type : {MPI_2INT, MPI_SHORT_INT, MPI_DOUBLE_INT}) {
        for (const int length : {1, 301, 5001}) {
            const Bytes mine = own_pairs(type, length);
            expect_allreduce_on_the_gpu(mine, length, type, MPI_MINLOC,
                                        located(mine, {type, length}, MPI_MINLOC, 0, length));
        }
    }
}

TEST_F(Reductions, PairsKeepTheirPadding) {
    for (const MPI_Datatype type : {MPI_SHORT_INT, MPI_DOUBLE_INT}) {
        in_every_way([&] {
            const int length = count();
            const Bytes mine = own_pairs(type, length);
            const Bytes blank = pattern(mine.size(), 99);
            const auto expected = [&](const Bytes& into, int first, int share) {
                return located(into, {type, length}, MPI_MAXLOC, first, share);
            };
            const Numbers in(mine, kind);
            Numbers out(blank, kind);
            EXPECT_EQ(
                COLLECTIVE(Allreduce, allreduce, in.data(), out.data(), length, type, MPI_MAXLOC),
                MPI_SUCCESS);
            EXPECT_TRUE(stayed_on_the_device());
            EXPECT_TRUE(same_bytes(out.get(), expected(blank, 0, length)));

            out.set(blank);
            EXPECT_EQ(
                COLLECTIVE(Reduce, reduce, in.data(), out.data(), length, type, MPI_MAXLOC, root),
                MPI_SUCCESS);
            EXPECT_TRUE(same_bytes(out.get(), expected(blank, 0, rank() == root ? length : 0)));

            // The first share is empty.
            std::vector<int> shares = counting(length / (ranks() - 1), ranks(), 0);
            shares.front() = 0;
            const auto own = shares.begin() + rank();
            out.set(blank);
            EXPECT_EQ(COLLECTIVE(Reduce_scatter, reduce_scatter, in.data(), out.data(),
                                 shares.data(), type, MPI_MAXLOC),
                      MPI_SUCCESS);
            EXPECT_TRUE(
                same_bytes(out.get(), expected(blank, std::reduce(shares.begin(), own), *own)));
        });
    }
}

TEST_F(Reductions, RareTypes) {
    in_every_way([&] {
        const auto size = static_cast<std::size_t>(count());
        const Numbers data(std::vector(size, 0.5L * rank()), kind);
        EXPECT_EQ(COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, data.data(), count(),
                             MPI_LONG_DOUBLE, MPI_MAX),
                  MPI_SUCCESS);
        EXPECT_EQ(data.get(), std::vector(size, 0.5L * (ranks() - 1)));
    });
}

// Sums that depend on the order of their terms, and pairs whose maximum or sum depends on which is
// first.
TEST_F(Reductions, EveryRankGetsTheSameBitsEveryTime) {
    in_every_way([&] {
        std::vector<double> values(static_cast<std::size_t>(count()));
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = std::ldexp(std::sin(static_cast<double>(i) + rank()), 5 * rank());
        }
        values[0] = rank() % 2 == 0 ? 0.0 : -0.0;
        values[1] = std::copysign(NAN, values[0]);
        values[2] = rank() == 0 ? NAN : 1;
        const Numbers in(values, kind);
        const Numbers out(values, kind);
        for (const MPI_Op op : {MPI_SUM, MPI_MAX}) {
            for (const int length : {1, count()}) {
                EXPECT_EQ(
                    COLLECTIVE(Allreduce, allreduce, in.data(), out.data(), length, MPI_DOUBLE, op),
                    MPI_SUCCESS);
                std::vector<double> first = out.get();
                first.resize(static_cast<std::size_t>(length));
                EXPECT_TRUE(same_everywhere(first));
                EXPECT_EQ(
                    COLLECTIVE(Allreduce, allreduce, in.data(), out.data(), length, MPI_DOUBLE, op),
                    MPI_SUCCESS);
                EXPECT_EQ(std::memcmp(first.data(), out.get().data(), 8 * first.size()), 0);
            }
        }
    });
}

// Buffers are mapped only from their second use. Each 1 is lost if it is added to the first rank's
// number, and two together are not.
TEST_F(Reductions, TheFirstShortAllreduceRoundsAsItsRepeatsDo) {
    for (const std::size_t length : {1U, 20'000U}) {
        const Numbers in(std::vector<double>(length, rank() == 0 ? 1e16 : 1));
        const Numbers out(std::vector<double>(length, 0));
        std::array<std::vector<double>, 3> results;
        for (std::vector<double>& result : results) {
            EXPECT_EQ(MPI_Allreduce(in.data(), out.data(), static_cast<int>(length), MPI_DOUBLE,
                                    MPI_SUM, comm),
                      MPI_SUCCESS);
            result = out.get();
            EXPECT_TRUE(result == results[0]) << length;
        }
        EXPECT_GE(results[0].back(), 1e16);
    }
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
