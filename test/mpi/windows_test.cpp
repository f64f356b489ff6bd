// One-sided calls. Each rank reaches into the window of the next.
#include <random>
#include <thread>

#include "test/mpi/group.hpp"
#include "test/mpi/window.hpp"

namespace kit {
namespace {

enum class Epoch { fence, pscw, lock, lock_all };

class Windows : public Group {
  protected:
    // Returns the error of the call that ends the access. Afterwards all ranks have finished.
    int during(Epoch epoch, MPI_Win window, const std::function<int()>& access) const {
        MPI_Barrier(comm);
        open(epoch, window);
        EXPECT_EQ(access(), MPI_SUCCESS);
        const int error = close(epoch, window);
        MPI_Barrier(comm);
        return error;
    }

    [[nodiscard]] int put(const Array& from, const Type& there, MPI_Win window,
                          MPI_Aint at = 0) const {
        return MPI_Put(from.data(), from.type.count, from.type, next, at, there.count, there,
                       window);
    }
    [[nodiscard]] int get(const Array& to, const Type& there, MPI_Win window,
                          MPI_Aint at = 0) const {
        return MPI_Get(to.data(), to.type.count, to.type, next, at, there.count, there, window);
    }

    // A put and a get, with every byte around them checked. Returns the routes that sent.
    std::string there_and_back(Epoch epoch, Kind origin, Kind target) {
        SCOPED_TRACE(testing::Message() << bytes << " bytes between " << origin << " and " << target
                                        << " in epoch " << static_cast<int>(epoch));
        const Array from(origin, Type::strided(bytes, 8), seed(rank()));
        const Array back(origin, Type::strided(bytes, 40));
        const Array exposed(target, Type::strided(bytes, 20));
        const Window window(exposed);
        const Traffic traffic;
        EXPECT_EQ(during(epoch, window, [&] { return put(from, exposed.type, window); }),
                  MPI_SUCCESS);
        EXPECT_TRUE(exposed.holds(message_of(from.type, seed(previous))));
        EXPECT_EQ(during(epoch, window, [&] { return get(back, exposed.type, window); }),
                  MPI_SUCCESS);
        EXPECT_TRUE(back.holds(from.packed()));
        return traffic.sent();
    }

    static std::uint64_t seed(int rank) { return static_cast<std::uint64_t>(rank) + 1; }

    const int next = (rank() + 1) % ranks();
    const int previous = (rank() + ranks() - 1) % ranks();

  private:
    void open(Epoch epoch, MPI_Win window) const {
        if (epoch == Epoch::fence) {
            MPI_Win_fence(0, window);
        } else if (epoch == Epoch::lock) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
        } else if (epoch == Epoch::lock_all) {
            MPI_Win_lock_all(0, window);
        } else {
            for (const auto& [peer, call] :
                 {std::pair{previous, &MPI_Win_post}, {next, &MPI_Win_start}}) {
                MPI_Group all = MPI_GROUP_NULL;
                MPI_Group one = MPI_GROUP_NULL;
                MPI_Comm_group(comm, &all);
                MPI_Group_incl(all, 1, &peer, &one);
                call(one, 0, window);
                MPI_Group_free(&one);
                MPI_Group_free(&all);
            }
        }
    }

    [[nodiscard]] int close(Epoch epoch, MPI_Win window) const {
        if (epoch == Epoch::pscw) {
            const int error = MPI_Win_complete(window);
            MPI_Win_wait(window);
            return error;
        }
        if (epoch == Epoch::fence) {
            return MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        }
        return epoch == Epoch::lock ? MPI_Win_unlock(next, window) : MPI_Win_unlock_all(window);
    }
};

constexpr std::array kEpochs = {Epoch::fence, Epoch::pscw, Epoch::lock, Epoch::lock_all};

// The barriers are the stock messages.
TEST_F(Windows, PutAndGetTakeTheRoutesOfMessagesInEveryEpoch) {
    for (const Epoch epoch : kEpochs) {
        bytes = kSmall;
        EXPECT_EQ(there_and_back(epoch, Kind::device, Kind::device), "stock+eager");
        bytes = 2'000'000;
        EXPECT_EQ(there_and_back(epoch, Kind::device, Kind::device), "stock+" + best_route());
    }
    EXPECT_EQ(there_and_back(Epoch::fence, Kind::pool, Kind::pool), "stock+" + staged_route());
}

TEST_F(Windows, BetweenAnyKindsOfMemory) {
    for (int origin = 0; origin < 7; ++origin) {
        for (int target = 0; target < 7; ++target) {
            bytes = (origin + target) % 3 == 0 ? kSmall : 600'000;
            there_and_back(kEpochs.at(static_cast<std::size_t>(origin + 2 * target) % 4),
                           kind_for(origin), kind_for(target + rank()));
        }
    }
}

TEST_F(Windows, AHostWindowMayBeginAnywhere) {
    for (const Kind origin : {Kind::host, Kind::device}) {
        const Array exposed(Kind::host, {MPI_BYTE, kSmall}, 0, 4);
        const Array from(origin, exposed.type, 1);
        const Window window(exposed);
        during(Epoch::fence, window, [&] { return put(from, exposed.type, window); });
        EXPECT_TRUE(exposed.holds(from.packed()));
    }
}

TEST_F(Windows, F2_APutOfTwoHandlesInOneReservation) {
    constexpr std::size_t kSize = 2 * kGranule;
    Reservation from(kSize);
    Reservation to(kSize);
    for (Reservation* one : {&from, &to}) {
        one->map(0, kGranule, Kind::vmm);
        one->map(kGranule, kGranule, Kind::vmm);
    }
    copy(from.data(), pattern(kSize, seed(rank())).data(), kSize);
    const Window window(to.data(), kSize);
    const Traffic traffic;
    EXPECT_EQ(during(Epoch::fence, window,
                     [&] {
                         return MPI_Put(from.data(), kSize, MPI_BYTE, next, 0, kSize, MPI_BYTE,
                                        window);
                     }),
              MPI_SUCCESS);
    Bytes arrived(kSize);
    copy(arrived.data(), to.data(), kSize);
    EXPECT_TRUE(same_bytes(arrived, pattern(kSize, seed(previous))));
    const bool registered = std::getenv("UCXVMM_GPUDIRECT") != nullptr;
    EXPECT_EQ(traffic.on(registered ? "zero-copy" : best_route()).sent_bytes, kSize);
}

TEST_F(Windows, AGetIsVisibleAfterALocalFlushOrItsRequest) {
    for (const int size : {kSmall, kLarge}) {
        const Array exposed(Kind::device, Type::strided(size), seed(rank()));
        const Bytes expected = message_of(exposed.type, seed(next));
        Array to(Kind::device, Type::strided(size, 20));
        const Window window(exposed);
        during(Epoch::lock_all, window, [&] {
            EXPECT_EQ(get(to, exposed.type, window), MPI_SUCCESS);
            MPI_Win_flush_local(next, window);
            EXPECT_TRUE(to.holds(expected));
            to.refill(0);
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Status status;
            MPI_Rget(to.data(), 1, to.type, next, 0, 1, exposed.type, window, &request);
            MPI_Wait(&request, &status);
            EXPECT_TRUE(to.holds(expected));
            MPI_Barrier(comm);
            to.refill(50);
            MPI_Rput(to.data(), 1, to.type, next, 0, 1, exposed.type, window, &request);
            return MPI_Wait(&request, &status);
        });
        EXPECT_TRUE(exposed.holds(message_of(to.type, 50)));
    }
}

TEST_F(Windows, DynamicWindowsAndOriginsAtTheBottom) {
    for (const Kind origin : {Kind::device, Kind::host}) {
        const Numbers cells(counting(0, kLarge));
        const Numbers terms(counting(rank(), kLarge), origin);
        const Window window;
        MPI_Win_attach(window, cells.data(), MPI_Aint{4} * kLarge);
        std::vector<MPI_Aint> bases(static_cast<std::size_t>(ranks()));
        const auto base = reinterpret_cast<MPI_Aint>(cells.data());
        MPI_Allgather(&base, 1, MPI_AINT, bases.data(), 1, MPI_AINT, comm);
        const auto absolute = [](MPI_Aint at) {
            return Type::make(MPI_Type_create_hindexed_block, 1, kLarge, &at, MPI_INT);
        };
        const Type here = absolute(reinterpret_cast<MPI_Aint>(terms.data()));
        const Type there = absolute(bases.at(static_cast<std::size_t>(next)));
        during(Epoch::lock, window, [&] {
            MPI_Put(MPI_BOTTOM, 1, here, next, 0, 1, there, window);
            MPI_Win_flush(next, window);
            MPI_Accumulate(MPI_BOTTOM, 1, here, next, 0, 1, there, MPI_SUM, window);
            MPI_Win_flush(next, window);
            return MPI_Get(MPI_BOTTOM, 1, here, next, 0, 1, there, window);
        });
        EXPECT_EQ(cells.get(), counting(2 * previous, kLarge, 2));
        EXPECT_EQ(terms.get(), counting(2 * rank(), kLarge, 2));
        MPI_Win_detach(window, cells.data());
    }
}

// Every rank adds to every second cell of every rank, its own included.
TEST_F(Windows, StridedAccumulate) {
    constexpr int kCount = 150'000;  // more than one chunk of staging
    const Type every_second = Type::make(MPI_Type_vector, kCount, 1, 2, MPI_INT);
    for (const Epoch epoch : {Epoch::fence, Epoch::lock_all}) {
        const Numbers cells(counting(0, 2 * kCount),
                            epoch == Epoch::fence ? Kind::device : kind_for(rank()));
        const Numbers terms(counting(1, 2 * kCount, 0), kind_for(rank() + 6));
        const Window window(cells.data(), std::size_t{8} * kCount, 4);
        during(epoch, window, [&] {
            for (int target = 0; target < ranks(); ++target) {
                MPI_Accumulate(terms.data(), 1, every_second, target, 1, 1, every_second, MPI_SUM,
                               window);
            }
            return MPI_SUCCESS;
        });
        std::vector<int> expected = counting(0, 2 * kCount);
        for (std::size_t i = 1; i < expected.size(); i += 2) {
            expected[i] += ranks();
        }
        EXPECT_TRUE(cells.get() == expected);
    }
}

TEST_F(Windows, GetAccumulateWithEachWayOfComputing) {
    const Type exposed = Type::make(MPI_Type_vector, 2, 1, 2, MPI_2INT);
    const Type ints = Type::make(MPI_Type_vector, 2, 2, 4, MPI_INT);
    const std::vector before = {5, 1, -1, -1, 2, 1};
    const Numbers terms(std::vector{3, 9, 4, 9});
    for (const auto& [op, after] :
         {std::pair<MPI_Op, std::vector<int>>{MPI_PROD, {15, 9, -1, -1, 8, 9}},
          {MPI_REPLACE, {3, 9, -1, -1, 4, 9}},
          {MPI_NO_OP, before},
          {MPI_MAXLOC, {5, 1, -1, -1, 4, 9}}}) {
        const Numbers cells(before);
        const Numbers old(counting(0, 4));
        const Window window(cells.data(), 24);
        const Type packed = op == MPI_MAXLOC ? Type(MPI_2INT, 2) : Type(MPI_INT, 4);
        during(Epoch::pscw, window, [&, how = op] {
            return MPI_Get_accumulate(terms.data(), packed.count, packed, old.data(), packed.count,
                                      packed, next, 0, 1, how == MPI_MAXLOC ? exposed : ints, how,
                                      window);
        });
        EXPECT_EQ(old.get(), (std::vector{5, 1, 2, 1}));
        EXPECT_EQ(cells.get(), after);
    }
}

TEST_F(Windows, LongAccumulatesTakeTheRoutesOfMessages) {
    constexpr int kCount = 30'000;
    const Type every_second = Type::make(MPI_Type_vector, kCount, 1, 2, MPI_INT);
    const Numbers terms(counting(1, kCount), Kind::vmm);
    for (const Epoch epoch : {Epoch::fence, Epoch::pscw, Epoch::lock}) {
        const Numbers cells(counting(0, 2 * kCount));
        const Numbers old(counting(0, kCount, 0));
        const Numbers last(counting(0, kCount, 0));
        const Window window(cells.data(), std::size_t{8} * kCount, 4);
        const Traffic traffic;
        const int error = during(epoch, window, [&] {
            MPI_Accumulate(terms.data(), kCount, MPI_INT, next, 1, 1, every_second, MPI_REPLACE,
                           window);
            MPI_Get_accumulate(terms.data(), kCount, MPI_INT, old.data(), kCount, MPI_INT, next, 1,
                               1, every_second, MPI_SUM, window);
            return MPI_Get_accumulate(nullptr, 0, MPI_DATATYPE_NULL, last.data(), kCount, MPI_INT,
                                      next, 1, 1, every_second, MPI_NO_OP, window);
        });
        EXPECT_EQ(error, MPI_SUCCESS);
        EXPECT_EQ(traffic.on(best_route()).received_bytes, 4 * sizeof(int) * kCount);
        EXPECT_TRUE(old.get() == counting(1, kCount));
        EXPECT_TRUE(last.get() == counting(2, kCount, 2));
        std::vector<int> expected = counting(0, 2 * kCount);
        for (std::size_t i = 1; i < expected.size(); i += 2) {
            ++expected[i];
        }
        EXPECT_TRUE(cells.get() == expected);
    }
}

// MPICH carries the short ones, and takes two more messages for the one with a long datatype.
TEST_F(Windows, LongAccumulatesKeepTheirPlaceAmongOthers) {
    constexpr int kCount = 5000;
    std::vector<int> places = counting(0, kCount);
    std::shuffle(places.begin(), places.end(), std::minstd_rand(static_cast<unsigned>(rank()) + 1));
    const Type shuffled =
        Type::make(MPI_Type_create_indexed_block, kCount, 1, places.data(), MPI_INT);
    const Numbers twos(counting(2, kCount, 0));
    const std::vector<int> threes = counting(3, kCount, 0);
    for (const Kind where : {Kind::device, Kind::host}) {
        const Numbers cells(counting(1, kCount, 0), where);
        const Window window(cells.data(), sizeof(int) * kCount, 4);
        int seen = 0;
        during(Epoch::lock, window, [&] {
            MPI_Accumulate(threes.data(), kCount, MPI_INT, next, 0, 1, shuffled, MPI_SUM, window);
            MPI_Accumulate(twos.data(), kCount, MPI_INT, next, 0, kCount, MPI_INT, MPI_PROD,
                           window);
            // A direct operand arrives meanwhile, and the first one's data does not.
            std::this_thread::sleep_for(std::chrono::milliseconds(rank() == 0 ? 50 : 0));
            MPI_Fetch_and_op(threes.data(), &seen, MPI_INT, next, 0, MPI_SUM, window);
            MPI_Accumulate(twos.data(), kCount, MPI_INT, next, 0, kCount, MPI_INT, MPI_PROD,
                           window);
            return MPI_Accumulate(twos.data(), kCount, MPI_INT, next, 0, 1, shuffled, MPI_SUM,
                                  window);
        });
        std::vector<int> expected = counting(18, kCount, 0);
        expected[0] = 24;
        EXPECT_EQ(seen, 8);
        EXPECT_TRUE(cells.get() == expected) << where;
    }
}

// No kernel has the second type.
template <class T>
void draw_tickets(MPI_Datatype type, Kind target, MPI_Comm comm) {
    constexpr int kCount = 3000;
    const Numbers cells(std::vector<T>(kCount), target);
    const Numbers ones(std::vector<T>(kCount, 1), kind_for(2 * rank()));
    const Numbers old(std::vector<T>(kCount, -1));
    const Window window(cells.data(), sizeof(T) * kCount);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_lock_all(0, window);
    MPI_Rget_accumulate(ones.data(), kCount, type, old.data(), kCount, type, 0, 0, kCount, type,
                        MPI_SUM, window, &request);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    const auto ticket = static_cast<int>(old.get()[0]);
    MPI_Win_unlock_all(window);
    EXPECT_TRUE(old.get() == std::vector<T>(kCount, static_cast<T>(ticket)));
    std::vector<int> tickets = counting(0, ranks());
    MPI_Allgather(&ticket, 1, MPI_INT, tickets.data(), 1, MPI_INT, comm);
    std::ranges::sort(tickets);
    EXPECT_EQ(tickets, counting(0, ranks()));
}

TEST_F(Windows, LongAccumulatesAreAtomic) {
    for (const Kind target : {Kind::device, Kind::host}) {
        draw_tickets<int>(MPI_INT, target, comm);
        draw_tickets<long double>(MPI_LONG_DOUBLE, target, comm);
    }
}

TEST_F(Windows, ALongAccumulateIntoUnmappedMemoryFailsAtItsOrigin) {
    Reservation hole(kGranule);
    const Numbers terms(counting(1, kLarge));
    const Numbers old(counting(0, kLarge));
    const Window window(hole.data(), kGranule);
    const auto replace = [&] {
        return MPI_Accumulate(terms.data(), kLarge, MPI_INT, next, 0, kLarge, MPI_INT, MPI_REPLACE,
                              window);
    };
    const auto fetch = [&] {
        return MPI_Get_accumulate(terms.data(), kLarge, MPI_INT, old.data(), kLarge, MPI_INT, next,
                                  0, kLarge, MPI_INT, MPI_SUM, window);
    };
    EXPECT_EQ(class_of(during(Epoch::fence, window, replace)), MPI_ERR_BUFFER);
    EXPECT_EQ(class_of(during(Epoch::lock, window, fetch)), MPI_ERR_BUFFER);
    EXPECT_TRUE(old.get() == counting(0, kLarge));
    hole.map(0, kGranule, Kind::vmm);
    EXPECT_EQ(during(Epoch::lock, window, replace), MPI_SUCCESS);
    EXPECT_EQ(during(Epoch::lock, window, fetch), MPI_SUCCESS);
    EXPECT_TRUE(old.get() == terms.get());
}

TEST_F(Windows, CompareAndSwapAndFetchAreAtomic) {
    const Numbers cells(std::vector{-1, 0});
    const Window window(cells.data(), 8, 4);
    const Numbers operands(std::vector{rank(), -1, 1});
    const Numbers old(std::vector{7, 7});
    during(Epoch::lock_all, window, [&] {
        MPI_Compare_and_swap(operands.data(), operands.data() + 1, old.data(), MPI_INT, 0, 0,
                             window);
        return MPI_Fetch_and_op(operands.data() + 2, old.data() + 1, MPI_INT, 0, 1, MPI_SUM,
                                window);
    });
    std::vector<int> final = cells.get();
    MPI_Bcast(final.data(), 2, MPI_INT, 0, comm);
    EXPECT_EQ(old.get()[0], rank() == final[0] ? -1 : final[0]);
    EXPECT_EQ(final[1], ranks());
    std::vector<int> tickets = counting(0, ranks());
    MPI_Allgather(old.data() + 1, 1, MPI_INT, tickets.data(), 1, MPI_INT, comm);
    std::sort(tickets.begin(), tickets.end());
    EXPECT_EQ(tickets, counting(0, ranks()));
}

// No kernel computes with this type, so the numbers go through the host.
TEST_F(Windows, AnAccumulateMaySpanAHostVariableAndADeviceArray) {
    static long double variable;  // terabytes from the device's addresses
    variable = 1;
    const Numbers array(std::vector<long double>{2, 3});
    const Window window;
    MPI_Win_attach(window, &variable, sizeof(variable));
    MPI_Win_attach(window, array.data(), 2 * sizeof(variable));
    std::array places{reinterpret_cast<MPI_Aint>(&variable),
                      reinterpret_cast<MPI_Aint>(array.data())};
    MPI_Sendrecv_replace(places.data(), 2, MPI_AINT, previous, 0, next, 0, comm, MPI_STATUS_IGNORE);
    const std::array lengths{1, 2};
    const Type both =
        Type::make(MPI_Type_create_hindexed, 2, lengths.data(), places.data(), MPI_LONG_DOUBLE);
    const std::array<long double, 3> terms{10, 20, 30};
    EXPECT_EQ(during(Epoch::fence, window,
                     [&] {
                         return MPI_Accumulate(terms.data(), 3, MPI_LONG_DOUBLE, next, 0, 1, both,
                                               MPI_SUM, window);
                     }),
              MPI_SUCCESS);
    EXPECT_EQ(variable, 11);
    EXPECT_EQ(array.get(), (std::vector<long double>{22, 33}));
    MPI_Win_detach(window, &variable);
    MPI_Win_detach(window, array.data());
}

// Rank 0 ends its access only after the allreduce, which needs the others while they wait.
TEST_F(Windows, ACollectiveGoesOnWhileItsRanksWaitOnAWindow) {
    for (const int count : {1, kManyChunks / 4}) {
        const Numbers sums(counting(rank(), count));
        const Window window(Array(Kind::host, Type(MPI_BYTE, 0)));
        MPI_Group all = MPI_GROUP_NULL;
        MPI_Group first = MPI_GROUP_NULL;
        MPI_Group others = MPI_GROUP_NULL;
        const int zero = 0;
        MPI_Comm_group(comm, &all);
        MPI_Group_incl(all, 1, &zero, &first);
        MPI_Group_excl(all, 1, &zero, &others);
        rank() == 0 ? MPI_Win_start(others, 0, window) : MPI_Win_post(first, 0, window);
        std::array<MPI_Request, 2> requests{};
        MPI_Iallreduce(MPI_IN_PLACE, sums.data(), count, MPI_INT, MPI_MAX, comm, requests.data());
        int largest = rank();
        MPI_Iscan(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, comm, &requests[1]);
        if (rank() != 0) {
            MPI_Win_wait(window);
        }
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        if (rank() == 0) {
            MPI_Win_complete(window);
        }
        EXPECT_EQ(sums.get(), counting(ranks() - 1, count));
        for (MPI_Group* group : {&all, &first, &others}) {
            MPI_Group_free(group);
        }
    }
}

TEST_F(Windows, ALoopOnSyncSeesAPut) {
    const Numbers flag(std::vector{0});
    const Numbers one(std::vector{1});
    const Window window(flag.data(), sizeof(int));
    MPI_Win_lock_all(0, window);
    MPI_Barrier(comm);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (rank() != 0 && flag.get()[0] == 0 && std::chrono::steady_clock::now() < deadline) {
        MPI_Win_sync(window);
    }
    EXPECT_EQ(flag.get()[0], rank() == 0 ? 0 : 1);
    linger(std::chrono::milliseconds(rank() == 0 ? 50 : 0));
    if (next != 0) {
        MPI_Put(one.data(), 1, MPI_INT, next, 0, 1, MPI_INT, window);
    }
    MPI_Win_unlock_all(window);
}

TEST_F(Windows, AnAccessOutsideTheWindowFailsAndWritesNothing) {
    for (const int size : {kSmall, kLarge}) {
        const Array exposed(Kind::device, {MPI_BYTE, size});
        const Array origin(Kind::device, exposed.type, 1);
        const Window window(exposed);
        for (const Epoch epoch : kEpochs) {
            const int error =
                during(epoch, window, [&] { return put(origin, exposed.type, window, 1); });
            EXPECT_EQ(class_of(error), MPI_ERR_RMA_RANGE);
            EXPECT_NE(text_of(error).find("not within the target's window"), std::string::npos);
            EXPECT_EQ(class_of(during(epoch, window,
                                      [&] { return get(origin, exposed.type, window, 1); })),
                      MPI_ERR_RMA_RANGE);
        }
        EXPECT_TRUE(exposed.untouched());
        EXPECT_TRUE(origin.untouched());
        EXPECT_EQ(during(Epoch::fence, window, [&] { return put(origin, exposed.type, window); }),
                  MPI_SUCCESS);
        EXPECT_TRUE(exposed.holds(origin.packed()));
    }
}

TEST_F(Windows, APutNeedsAnEpochAndRoom) {
    const Array exposed(Kind::device, Type::strided(kSmall));
    const Array origin(Kind::device, Type::strided(2 * kSmall));
    const Window window(exposed);
    EXPECT_EQ(class_of(put(exposed, exposed.type, window)), MPI_ERR_RMA_SYNC);
    during(Epoch::fence, window, [&] {
        EXPECT_EQ(class_of(put(origin, exposed.type, window)), MPI_ERR_TRUNCATE);
        return MPI_SUCCESS;
    });
    EXPECT_TRUE(exposed.untouched());
}

TEST_F(Windows, AnUnmappedBufferAtTheOriginIsRefusedAndTheEpochEnds) {
    const Reservation hole(kGranule);
    const Numbers<int> exposed(counting(1, 1));
    const Numbers<int> numbers(counting(1, 3));
    const Window window(exposed.data(), sizeof(int));
    void* bad = hole.data();
    int* good = numbers.data();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_lock_all(0, window);
    for (const int to : {next, rank()}) {
        int call = 0;
        for (const int error :
             {MPI_Put(bad, 1, MPI_INT, to, 0, 1, MPI_INT, window),
              MPI_Get(bad, 1, MPI_INT, to, 0, 1, MPI_INT, window),
              MPI_Accumulate(bad, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM, window),
              MPI_Raccumulate(bad, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM, window, &request),
              MPI_Get_accumulate(bad, 1, MPI_INT, good, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM,
                                 window),
              MPI_Rget_accumulate(good, 1, MPI_INT, bad, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM,
                                  window, &request),
              MPI_Fetch_and_op(bad, good, MPI_INT, to, 0, MPI_SUM, window),
              MPI_Fetch_and_op(good, bad, MPI_INT, to, 0, MPI_SUM, window),
              MPI_Compare_and_swap(bad, good, good + 1, MPI_INT, to, 0, window),
              MPI_Compare_and_swap(good, bad, good + 1, MPI_INT, to, 0, window),
              MPI_Compare_and_swap(good + 1, good, bad, MPI_INT, to, 0, window)}) {
            EXPECT_EQ(class_of(error), MPI_ERR_BUFFER) << "call " << call << " to " << to;
            ++call;
        }
    }
    EXPECT_EQ(MPI_Fetch_and_op(bad, good + 2, MPI_INT, next, 0, MPI_NO_OP, window), MPI_SUCCESS);
    EXPECT_EQ(MPI_Win_unlock_all(window), MPI_SUCCESS);
    MPI_Barrier(comm);
    EXPECT_EQ(exposed.get(), counting(1, 1));
    EXPECT_EQ(numbers.get(), (std::vector{1, 2, 1}));
}

}  // namespace
}  // namespace kit
