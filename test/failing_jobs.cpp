// Jobs that fail, or run short of memory, in ways that would take the MPI tests with them. For
// test/shell/endings.sh.
#include <mpi.h>
#include <sys/resource.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <thread>
#include <utility>

#include "test/support/gpu.hpp"

namespace {

using kit::Bytes;
using kit::Kind;
using kit::Memory;

Bytes bytes_of(int seed, int size) {
    return kit::pattern(static_cast<std::size_t>(size), static_cast<std::uint64_t>(seed) + 1);
}

// Lets the process grow by only so much, while it lives.
class Limit {
  public:
    explicit Limit(std::int64_t room) {
        getrlimit(RLIMIT_DATA, &before_);
        const rlimit limit{static_cast<rlim_t>(kit::status_bytes("VmData:") + room),
                           before_.rlim_max};
        setrlimit(RLIMIT_DATA, &limit);
    }
    Limit(const Limit&) = delete;
    Limit& operator=(const Limit&) = delete;
    ~Limit() { setrlimit(RLIMIT_DATA, &before_); }

  private:
    rlimit before_{};
};

// Takes all that malloc will give under a limit which is already reached, while it lives.
class Famine {
  public:
    Famine() {
        for (std::size_t size = 2048; size > 0; size -= 8) {
            while (void* block = std::malloc(size)) {
                *static_cast<void**>(block) = std::exchange(taken_, block);
            }
        }
    }
    Famine(const Famine&) = delete;
    Famine& operator=(const Famine&) = delete;

    ~Famine() {
        while (taken_ != nullptr) {
            std::free(std::exchange(taken_, *static_cast<void**>(taken_)));
        }
    }

  private:
    Limit limit_{0};
    void* taken_ = nullptr;
};

// Each message goes once with memory to spare, so that UCX and the driver have what they need.
void starved(int rank) {
    for (const int size : {1000, 4 << 20}) {
        Memory mine(Kind::device, static_cast<std::size_t>(size));
        Memory theirs(Kind::device, mine.size());
        for (const int round : {0, 2, 4}) {
            mine.write(bytes_of(round + rank, size));
            // A new thread has no spare blocks to draw on.
            std::thread([&] {
                kit::use_gpu(0);
                const auto famine = round == 4 ? std::make_unique<Famine>() : nullptr;
                MPI_Sendrecv(mine.data(), size, MPI_BYTE, 1 - rank, 0, theirs.data(), size,
                             MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }).join();
        }
        (void)std::fputs(theirs.read() == bytes_of(5 - rank, size) ? "right\n" : "wrong\n", stdout);
    }
}

// Of a gather that ended with these classes of error at its two ranks.
const char* verdict(std::array<int, 2> classes, const Bytes& got, const Bytes& all,
                    const std::vector<int>& places) {
    if (classes == std::array<int, 2>{MPI_ERR_NO_MEM, MPI_ERR_NO_MEM}) {
        return "refused";
    }
    bool right = classes == std::array<int, 2>{};
    for (std::size_t i = 0; i < places.size(); ++i) {
        right = right && got[i] == all[static_cast<std::size_t>(places[i])];
    }
    return right ? "right" : "wrong";
}

// Rank 0 gathers bytes by a table of 40 MB, which is beyond the reserve, while one rank has little
// room. Says how the message ended.
void cramped(int rank) {
    constexpr int kBlocks = 5'000'000;
    std::vector<int> places(kBlocks);
    for (std::size_t i = 0; i < places.size(); ++i) {
        places[i] = static_cast<int>(3 * i + i * i % 5 % 2);
    }
    const Bytes all = bytes_of(0, 3 * kBlocks);
    Memory data(Kind::device, all.size());
    const auto transfer = [&](int count, MPI_Datatype type) {
        return rank == 0 ? MPI_Send(data.data(), count, type, 1, 0, MPI_COMM_WORLD)
                         : MPI_Recv(data.data(), kBlocks, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                                    MPI_STATUS_IGNORE);
    };
    transfer(kBlocks, MPI_BYTE);
    for (const int short_of_room : {0, 1}) {
        for (const int megabytes : {20, 60, 100, 140}) {
            MPI_Datatype table = MPI_DATATYPE_NULL;
            MPI_Type_create_indexed_block(rank == 0 ? kBlocks : 1, 1, places.data(), MPI_BYTE,
                                          &table);
            MPI_Type_commit(&table);
            data.write(rank == 0 ? all : Bytes(all.size()));
            std::array<int, 2> classes{};
            {
                const Limit limit(std::int64_t{rank == short_of_room ? megabytes : 4000} << 20);
                MPI_Error_class(transfer(1, table), &classes.at(static_cast<std::size_t>(rank)));
            }
            MPI_Type_free(&table);
            MPI_Allreduce(MPI_IN_PLACE, classes.data(), 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
            if (rank == 1) {
                std::printf("rank %d short: %s\n", short_of_room,
                            verdict(classes, data.read(), all, places));
            }
        }
    }
}

}  // namespace

int main(int argc, char** argv) {
    const std::map<std::string_view, void (*)(int)> jobs = {{"starved", starved},
                                                            {"cramped", cramped}};
    if (argc != 2 || !jobs.contains(argv[1])) {
        (void)std::fprintf(stderr, "Usage: failing_jobs NAME, with a name from its source\n");
        return 2;
    }
    int provided = 0;
    int rank = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    kit::use_gpu(0);
    jobs.at(argv[1])(rank);
    MPI_Finalize();
    return 0;
}
