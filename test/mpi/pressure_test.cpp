// Many messages, many ranks, and peers that stay out of MPI. Their suite sets the least staging.
#include <array>
#include <filesystem>
#include <fstream>
#include <list>
#include <thread>

#include "base/error.hpp"
#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

using namespace std::chrono_literals;
using ucxvmm::text;

// A barrier that makes no MPI call.
class Gate {
  public:
    Gate() {
        std::string pattern = std::filesystem::temp_directory_path() / "ucxvmm-gate-XXXXXX";
        EXPECT_TRUE(rank() != 0 || mkdtemp(pattern.data()) != nullptr);
        MPI_Bcast(pattern.data(), static_cast<int>(pattern.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
        folder_ = pattern;
    }
    Gate(const Gate&) = delete;
    Gate& operator=(const Gate&) = delete;
    ~Gate() {
        MPI_Barrier(MPI_COMM_WORLD);
        std::error_code ignored;
        std::filesystem::remove_all(folder_, ignored);
    }

    // False if some rank does not come.
    bool meet() {
        std::ofstream(folder_ / text(++meetings_, "-", rank())).close();
        const auto deadline = std::chrono::steady_clock::now() + 30s;
        for (int other = 0; other < ranks(); ++other) {
            while (!std::filesystem::exists(folder_ / text(meetings_, "-", other))) {
                if (std::chrono::steady_clock::now() > deadline) {
                    return false;
                }
                std::this_thread::sleep_for(1ms);
            }
        }
        return true;
    }

  private:
    std::filesystem::path folder_;
    int meetings_ = 0;
};

MPI_Request start(bool sending, const Array& array, int other) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (sending) {
        MPI_Isend(array.data(), 1, array.type, other, 0, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(array.data(), 1, array.type, other, 0, MPI_COMM_WORLD, &request);
    }
    return request;
}

void finish(std::vector<MPI_Request>& requests) {
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    requests.clear();
}

void expect_bounded_staging() {
    if (simulated()) {
        EXPECT_LE(SIMULATED(cuSimRegisteredBytes)(), 8 << 20);
    }
}

// Returns the bytes of heap that this left in use.
std::int64_t trade_with_everyone(int bytes) {
    const Type type = Type::strided(bytes, 200);
    const Array out(Kind::pool, type, static_cast<unsigned>(rank()) + 1);
    std::list<Array> in;
    for (int other = 0; other < ranks(); ++other) {
        in.emplace_back(other % 2 == 0 ? Kind::device : Kind::host, type);
    }
    const std::int64_t before = heap_bytes();
    std::vector<MPI_Request> requests;
    for (int other = 0; const Array& array : in) {
        requests.push_back(start(false, array, other));
        requests.push_back(start(true, out, other++));
    }
    finish(requests);
    const std::int64_t growth = heap_bytes() - before;
    for (unsigned other = 0; const Array& array : in) {
        EXPECT_TRUE(array.holds(message_of(type, ++other)));
    }
    return growth;
}

// Rank 0 has long messages under way with ranks 1 and 2, which then stay out of MPI until it has
// also had one with rank 3.
void hold_up(bool first_sends, Kind receiving) {
    ASSERT_EQ(ranks(), 4);
    trade_with_everyone(kLarge);
    const Type type = Type::strided(2 * kManyChunks, 2000);
    const bool sending = (rank() == 0) == first_sends;
    const bool absent = rank() == 1 || rank() == 2;
    std::list<Array> arrays;
    for (int i = 0; i < (rank() == 0 ? 3 : 1); ++i) {
        arrays.emplace_back(sending ? Kind::pool : receiving, type, sending ? 1 : 0);
    }
    Gate gate;
    std::vector<MPI_Request> held;
    if (absent) {
        held = {start(sending, arrays.front(), 0)};
    } else if (rank() == 0) {
        held = {start(sending, arrays.front(), 1), start(sending, *++arrays.begin(), 2)};
    }
    // The offer, the pull, the first pieces and, if rank 0 is to receive, its fetching of them.
    for (int turn = 0; turn < (first_sends ? 3 : 4); ++turn) {
        linger(sending == (turn % 2 == 0) && rank() != 3 ? 300ms : 0ms);
        EXPECT_TRUE(gate.meet());
    }
    if (!absent) {
        std::vector<MPI_Request> last = {start(sending, arrays.back(), 3 - rank())};
        finish(last);
        expect_bounded_staging();
    }
    EXPECT_TRUE(gate.meet()) << "ranks 0 and 3 are waiting for the others";
    finish(held);
    for (const Array& array : arrays) {
        EXPECT_TRUE(array.holds(message_of(type, 1)));
    }
}

TEST(Pressure, AbsentReceiversStopNoOtherMessage) {
    hold_up(true, Kind::device);
    hold_up(true, Kind::host);
}

TEST(Pressure, AbsentSendersStopNoOtherMessage) {
    hold_up(false, Kind::device);
}

// Rank 1 asks for many short messages and one long, and then stays out of MPI.
TEST(Pressure, AnAbsentReceiverLeavesOthersTheirRoute) {
    ASSERT_EQ(ranks(), 4);
    trade_with_everyone(kLarge);
    const Array each(Kind::pool, Type::strided(kLarge, 2000), rank() == 0 ? 1 : 0);
    const Array last(Kind::pool, Type::strided(2 * kManyChunks, 2000), rank() == 0 ? 1 : 0);
    Gate gate;
    std::vector<MPI_Request> held;
    for (int i = 0; i <= 10 && rank() < 2; ++i) {
        held.push_back(start(rank() == 0, i < 10 ? each : last, 1 - rank()));
    }
    for (int turn = 0; turn < 3; ++turn) {
        linger(rank() == turn % 2 ? 300ms : 0ms);
        EXPECT_TRUE(gate.meet());
    }
    if (rank() % 3 == 0) {
        constexpr int kRounds = 50;
        const Array managed(Kind::managed, Type::strided(128 << 10, 2048), rank() == 0 ? 2 : 0);
        const Traffic traffic;
        const auto began = std::chrono::steady_clock::now();
        for (int round = 0; round < kRounds; ++round) {
            std::vector<MPI_Request> one = {start(rank() == 0, managed, 3 - rank())};
            finish(one);
        }
        EXPECT_LT(std::chrono::steady_clock::now() - began, kRounds * 50ms);
        EXPECT_TRUE(rank() == 0 || traffic.received() == staged_route()) << traffic.received();
        EXPECT_TRUE(managed.holds(message_of(managed.type, 2)));
    }
    EXPECT_TRUE(gate.meet());
    finish(held);
    EXPECT_TRUE(rank() != 1 || last.holds(message_of(last.type, 1)));
}

TEST(Pressure, EveryoneSendsToEveryone) {
    // MPICH allocates requests by the thousand, which is no cost of a peer.
    std::vector<MPI_Request> first(1000);
    for (MPI_Request& request : first) {
        MPI_Irecv(nullptr, 0, MPI_BYTE, rank(), kUnusedTag, MPI_COMM_WORLD, &request);
        MPI_Cancel(&request);
    }
    finish(first);
    const std::int64_t heap = trade_with_everyone(kLarge) + trade_with_everyone(kSmall);
    expect_bounded_staging();
    note(text(ranks(), " ranks: the heap grew by ", heap / ranks(), " bytes for each peer"));
}

TEST(Pressure, AHundredThousandUnexpectedMessagesKeepTheirOrder) {
    ASSERT_EQ(ranks(), 2);
    constexpr int kMessages = 100'000;
    constexpr int kEach = 64;
    const Array array(Kind::device, Type(MPI_BYTE, kMessages * kEach), rank() == 0 ? 1 : 0);
    const auto move_all = [&] {
        std::vector<MPI_Request> requests;
        for (std::ptrdiff_t i = 0; i < kMessages; ++i) {
            void* place = static_cast<char*>(array.data()) + i * kEach;
            MPI_Request* request = &requests.emplace_back();
            rank() == 0 ? MPI_Isend(place, kEach, MPI_BYTE, 1, 0, MPI_COMM_WORLD, request)
                        : MPI_Irecv(place, kEach, MPI_BYTE, 0, 0, MPI_COMM_WORLD, request);
            if (requests.size() == 1000) {
                finish(requests);
            }
        }
    };
    const std::int64_t before = heap_bytes();
    if (rank() == 0) {
        move_all();
    }
    std::int64_t growth = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() == 1) {
        growth = heap_bytes() - before;
        move_all();
    }
    MPI_Bcast(&growth, 1, MPI_INT64_T, 1, MPI_COMM_WORLD);
    expect_bounded_staging();
    EXPECT_TRUE(array.holds(message_of(array.type, 1)));
    note(text("an unexpected message of ", kEach, " bytes takes ", growth / kMessages, " of heap"));
}

}  // namespace
}  // namespace kit
