// Short messages from a buffer that is used again, which the receiver may read directly.
#include <chrono>
#include <thread>

#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

using std::chrono::microseconds;

class Speculative : public Pair {
  protected:
    const Type sent = Type::strided(kSmall);
    const Type received = Type::strided(kSmall, 20);
};

TEST_F(Speculative, AWaitingReceiveCopiesInOneKernel) {
    if (best_route() != "direct") {
        GTEST_SKIP() << "needs two ranks on one node";
    }
    for (const Kind kind : {Kind::device, Kind::vmm}) {
        Array array(kind, sender ? sent : received);
        EXPECT_TRUE(read_once(array, sent));
        // The next is offered too, and must complete though nobody reads it.
        array.refill(sender ? 7 : 0);
        if (sender) {
            EXPECT_EQ(send(array), MPI_SUCCESS);
            array.refill(8);
        }
        MPI_Barrier(comm);
        if (!sender) {
            EXPECT_EQ(receive(array), MPI_SUCCESS);
            EXPECT_TRUE(array.holds(message_of(sent, 7)));
        }
    }
}

// The receiver comes at about the time that the sender stops waiting for it.
TEST_F(Speculative, TheSenderMayOverwriteOrFreeItsBufferOnReturn) {
    std::optional<Array> array;
    for (std::uint64_t round = 1; round < kSpeculativeRounds; ++round) {
        if (!array) {
            array.emplace(sender || round % 7 != 0 ? Kind::device : Kind::host,
                          sender ? sent : received);
        }
        array->refill(sender ? round : 0);
        MPI_Barrier(comm);
        const auto until =
            std::chrono::steady_clock::now() + microseconds(sender ? 0 : round * 37 % 260);
        while (std::chrono::steady_clock::now() < until) {
        }
        EXPECT_EQ(sender ? send(*array) : receive(*array), MPI_SUCCESS);
        EXPECT_TRUE(sender || array->holds(message_of(sent, round))) << "round " << round;
        if (round % 5 == 0) {
            array.reset();
        } else if (sender) {
            array->refill(0);
        }
    }
}

}  // namespace
}  // namespace kit
