// What the collectives compute: a user's operations, halves, pairs, rare types and rounding.
#include <cmath>
#include <numeric>

#include "test/mpi/reductions.hpp"

namespace kit {
namespace {

// Each element is the one at this index of three ints. Keeping the left operand does not commute.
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

}  // namespace
}  // namespace kit
