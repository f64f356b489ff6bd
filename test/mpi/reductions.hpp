// For tests of the collectives that compute.
#pragma once

#include "test/mpi/group.hpp"

namespace kit {

inline constexpr int kUntouched = -7;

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

}  // namespace kit
