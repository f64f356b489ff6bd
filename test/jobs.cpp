// Jobs that the MPI tests cannot be, since those share one MPI_Init. For the shell suites.
#include <dlfcn.h>
#include <mpi.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <list>
#include <map>
#include <string_view>
#include <thread>

#include "test/support/gpu.hpp"

namespace {

using kit::Bytes;
using kit::Kind;
using kit::Memory;

constexpr std::array kSizes = {1000, 4 << 20};

int rank_in(MPI_Comm comm) {
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

Bytes bytes_of(int rank, int size) {
    return kit::pattern(static_cast<std::size_t>(size), static_cast<std::uint64_t>(rank) + 1);
}

// Two ranks trade their bytes by message, put, get and allreduce.
bool trade(MPI_Comm comm, Kind kind, int size) {
    const int rank = rank_in(comm);
    const int peer = 1 - rank;
    const Bytes expected = bytes_of(peer, size);
    Memory mine(kind, expected.size());
    Memory theirs(kind, expected.size());
    mine.write(bytes_of(rank, size));
    bool right = true;
    const auto check = [&](const Bytes& wanted) {
        right = theirs.read() == wanted && right;
        theirs.write(Bytes(expected.size()));
    };

    MPI_Sendrecv(mine.data(), size, MPI_BYTE, peer, 0, theirs.data(), size, MPI_BYTE, peer, 0, comm,
                 MPI_STATUS_IGNORE);
    check(expected);

    for (const bool put : {true, false}) {
        MPI_Win window = MPI_WIN_NULL;
        MPI_Win_create((put ? theirs : mine).data(), size, 1, MPI_INFO_NULL, comm, &window);
        MPI_Win_fence(0, window);
        if (put) {
            MPI_Put(mine.data(), size, MPI_BYTE, peer, 0, size, MPI_BYTE, window);
        } else {
            MPI_Get(theirs.data(), size, MPI_BYTE, peer, 0, size, MPI_BYTE, window);
        }
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
        check(expected);
    }

    Bytes both = bytes_of(rank, size);
    for (std::size_t i = 0; i < both.size(); ++i) {
        both[i] ^= expected[i];
    }
    MPI_Allreduce(mine.data(), theirs.data(), size, MPI_BYTE, MPI_BXOR, comm);
    check(both);
    return right;
}

void report_trades(MPI_Comm comm, Kind kind) {
    if (kind != Kind::host) {
        kit::use_gpu(0);
    }
    int wrong = 0;
    for (const int size : kSizes) {
        wrong += trade(comm, kind, size) ? 0 : 1;
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, comm);
    if (rank_in(comm) == 0) {
        std::printf("%d trades went wrong\n", wrong);
    }
}

// Rank 1 never initialises CUDA.
void lopsided(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    report_trades(MPI_COMM_WORLD, rank_in(MPI_COMM_WORLD) == 0 ? Kind::device : Kind::host);
    MPI_Finalize();
}

// Prints which devices have a primary context, after host traffic and after traffic on the last.
void contexts(char** /*arguments*/) {
    const auto print_active = [] {
        std::string line = "active:";
        for (int device = 0, active = 0; device < kit::gpu_count(); ++device) {
            unsigned flags = 0;
            kit::check(cuDevicePrimaryCtxGetState(device, &flags, &active));
            if (active != 0) {
                line += device + 1 == kit::gpu_count() ? " last" : " other";
            }
        }
        (void)std::fputs((line + "\n").c_str(), stdout);  // whole, as the ranks share the output
    };
    kit::check(cuInit(0));
    MPI_Init(nullptr, nullptr);
    report_trades(MPI_COMM_WORLD, Kind::host);
    print_active();
    kit::use_gpu(kit::gpu_count() - 1);
    const bool right = trade(MPI_COMM_WORLD, Kind::device, kSizes.back());
    print_active();
    (void)std::fputs(right ? "right\n" : "wrong\n", stdout);
    MPI_Finalize();
}

template <class Work>
void in_session(const char* processes, Work work) {
    MPI_Session own = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
    MPI_Group_from_session_pset(own, processes, &group);
    MPI_Comm_create_from_group(group, "ucxvmm", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    work(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&own);
}

// MPICH makes its pair types as it makes the program's, at each start.
bool pairs_reduce(MPI_Comm comm) {
    std::array pair{-rank_in(comm), rank_in(comm)};
    struct {
        double value;
        int index;
    } least{1.0 - rank_in(comm), rank_in(comm)};
    MPI_Allreduce(MPI_IN_PLACE, pair.data(), 1, MPI_2INT, MPI_MINLOC, comm);
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, comm);
    return least.index == 1 && pair[1] == 1;
}

// The second begins when MPICH has shut down.
void sessions(char** /*arguments*/) {
    for (int round = 0; round < 2; ++round) {
        in_session("mpi://WORLD", [](MPI_Comm comm) {
            report_trades(comm, Kind::device);
            if (!pairs_reduce(comm)) {
                std::puts("a pair was reduced wrongly");
            }
        });
    }
}

// No rank ever meets another. Each is its own neighbour in a ring of one.
void alone(char** /*arguments*/) {
    kit::use_gpu(0);
    bool right = true;
    for (const int size : kSizes) {
        in_session("mpi://SELF", [&](MPI_Comm comm) {
            const Bytes half = bytes_of(0, size / 2);
            Bytes both = half;
            both.insert(both.end(), half.begin(), half.end());
            Memory from(Kind::device, both.size());
            const Memory to(Kind::device, both.size());
            from.write(both);
            const int one = 1;
            MPI_Comm ring = MPI_COMM_NULL;
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Win window = MPI_WIN_NULL;
            MPI_Cart_create(comm, 1, &one, &one, 0, &ring);
            MPI_Ineighbor_alltoall(from.data(), size / 2, MPI_BYTE, to.data(), size / 2, MPI_BYTE,
                                   ring, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Win_create(to.data(), size, 1, MPI_INFO_NULL, ring, &window);
            MPI_Win_free(&window);
            MPI_Comm_free(&ring);
            right = to.read() == both && right;
        });
    }
    (void)std::fputs(right ? "right\n" : "wrong\n", stdout);
}

// Both processes are rank 0 of their worlds.
void spawn(char** arguments) {
    MPI_Init(nullptr, nullptr);
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Comm_get_parent(&between);
    const bool child = between != MPI_COMM_NULL;
    if (!child) {
        MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &between,
                       MPI_ERRCODES_IGNORE);
    }
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Intercomm_merge(between, child ? 1 : 0, &merged);
    report_trades(merged, Kind::device);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&between);
    MPI_Finalize();
}

// Leaves a short and a long persistent collective, and a freed sendrecv, for MPI_Finalize to find.
void forgetful(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    kit::use_gpu(0);
    const Memory data(Kind::device, kSizes.back());
    for (const int size : kSizes) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Allreduce_init(MPI_IN_PLACE, data.data(), size, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &request);
    }
    const int peer = 1 - rank_in(MPI_COMM_WORLD);
    MPI_Request freed = MPI_REQUEST_NULL;
    MPI_Isendrecv_replace(data.data(), kSizes.back(), MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD,
                          &freed);
    MPI_Request_free(&freed);

    // This message holds its communicator until MPI_Finalize.
    const Memory more(Kind::device, kSizes.back());
    MPI_Comm own = MPI_COMM_NULL;
    int key = 0;
    bool ended = false;
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    MPI_Comm_create_keyval(
        MPI_COMM_NULL_COPY_FN,
        [](MPI_Comm, int, void* flag, void*) {
            *static_cast<bool*>(flag) = true;
            return MPI_SUCCESS;
        },
        &key, nullptr);
    MPI_Comm_set_attr(own, key, &ended);
    MPI_Comm_free_keyval(&key);
    peer == 1 ? MPI_Isend(more.data(), kSizes.back(), MPI_BYTE, peer, 0, own, &freed)
              : MPI_Irecv(more.data(), kSizes.back(), MPI_BYTE, peer, 0, own, &freed);
    MPI_Request_free(&freed);
    MPI_Comm_free(&own);
    MPI_Finalize();
    std::printf(ended ? "finalised\n" : "a communicator is left\n");
}

void reset(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    report_trades(MPI_COMM_WORLD, Kind::device);
    report_trades(MPI_COMM_WORLD, Kind::pool);
    kit::check(cuDevicePrimaryCtxReset(0));
    MPI_Finalize();
}

// The first message goes while a green context is current, which is then destroyed.
void green(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    kit::use_gpu(0);
    bool right = true;
#if CUDA_VERSION >= 12040
    CUdevResource all{};
    CUdevResourceDesc description = nullptr;
    CUgreenCtx made = nullptr;
    CUcontext context = nullptr;
    kit::check(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    kit::check(cuDevResourceGenerateDesc(&description, &all, 1));
    kit::check(cuGreenCtxCreate(&made, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    kit::check(cuCtxFromGreenCtx(&context, made));
    kit::check(cuCtxPushCurrent(context));
    right = trade(MPI_COMM_WORLD, Kind::pool, 8) && trade(MPI_COMM_WORLD, Kind::device, 8);
    kit::check(cuCtxPopCurrent(&context));
    kit::check(cuGreenCtxDestroy(made));
#endif
    right = trade(MPI_COMM_WORLD, Kind::pool, 8) && right;
    (void)std::fputs(right ? "right\n" : "wrong\n", stdout);
    MPI_Finalize();
}

// Whether a capture in global mode, on another thread, outlasts the work.
bool capture_survives(const std::function<void()>& work) {
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    CUresult ended = CUDA_ERROR_UNKNOWN;
    std::barrier turn(2);
    kit::check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
    std::thread capturing([&] {
        kit::use_gpu(0);
        kit::check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        turn.arrive_and_wait();
        turn.arrive_and_wait();
        ended = cuStreamEndCapture(stream, &graph);
    });
    turn.arrive_and_wait();
    work();
    turn.arrive_and_wait();
    capturing.join();
    kit::check(cuStreamDestroy(stream));
    return ended == CUDA_SUCCESS && cuGraphDestroy(graph) == CUDA_SUCCESS;
}

void wait_in_mpi() {
    MPI_Barrier(MPI_COMM_WORLD);
    const double end = MPI_Wtime() + 0.5;
    for (int found = 0; MPI_Wtime() < end;) {
        MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

// The first message of the process, and the first from each kind of memory, beside a capture.
void capture(char** /*arguments*/) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    kit::use_gpu(0);
    const int rank = rank_in(MPI_COMM_WORLD);
    std::list<Memory> kept;
    bool right = true;
    const auto expect = [&](bool holds, const char* otherwise) {
        if (!holds) {
            std::puts(otherwise);
            right = false;
        }
    };
    for (const Kind kind : {Kind::device, Kind::pool, Kind::managed, Kind::vmm}) {
        for (const int size : kSizes) {
            Memory& mine = kept.emplace_back(kind, static_cast<std::size_t>(size));
            const Memory& theirs = kept.emplace_back(kind, mine.size());
            mine.write(bytes_of(rank, size));
            expect(capture_survives([&] {
                       for (int round = 0; round < (size == kSizes[1] ? 80 : 1);
                            ++round) {  // for a graph of ours
                           MPI_Sendrecv(mine.data(), size, MPI_BYTE, 1 - rank, 0, theirs.data(),
                                        size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                                        MPI_STATUS_IGNORE);
                       }
                   }),
                   "a message has ended a capture");
            expect(theirs.read() == bytes_of(1 - rank, size), "wrong bytes");
        }
    }
    // Then the waiting, in which peers unmap what has been freed: first a little, and then much.
    for (const int size : {kSizes.back(), 100 << 20}) {
        const std::int64_t before = kit::device_bytes();
        {
            const Memory mine(Kind::device, static_cast<std::size_t>(size));
            MPI_Sendrecv(mine.data(), kSizes.back(), MPI_BYTE, 1 - rank, 0, kept.back().data(),
                         kSizes.back(), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        expect(capture_survives(wait_in_mpi), "waiting has ended a capture");
        expect(kit::device_bytes() - before < (50 << 20), "freed memory has not come back");
    }
    (void)std::fputs(right ? "right\n" : "wrong\n", stdout);
    MPI_Finalize();
}

bool garbling = false;

// The job must end although errors are to be returned.
void garbled(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    garbling = rank_in(MPI_COMM_WORLD) == 0;
    report_trades(MPI_COMM_WORLD, Kind::device);
    MPI_Finalize();
}

// Prints its process id once everything is set up, and trades until it is killed.
void endless(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    report_trades(MPI_COMM_WORLD, Kind::vmm);
    std::printf("pid %d\n", getpid());
    (void)std::fflush(stdout);
    while (trade(MPI_COMM_WORLD, Kind::vmm, kSizes.back())) {
    }
}

}  // namespace

// MPICH finds this before the library's, so each rank can pose as another release.
extern "C" int ucxvmm_wire_version() {
    const auto real = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "ucxvmm_wire_version"));
    const char* rank = std::getenv("JOBS_OTHER_RELEASE") != nullptr ? std::getenv("PMI_RANK") : "0";
    return real() + std::atoi(rank);
}

// Likewise before UCX's. Each of the library's messages begins with its version.
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                 const void* buffer, size_t count,
                                 const ucp_request_param_t* param) {
    static const auto real =
        reinterpret_cast<decltype(&ucp_am_send_nbx)>(dlsym(RTLD_NEXT, "ucp_am_send_nbx"));
    if (garbling && header_length == 0 && count > 0) {
        ++*static_cast<char*>(const_cast<void*>(buffer));
    }
    return real(ep, id, header, header_length, buffer, count, param);
}

int main(int argc, char** argv) {
    const std::map<std::string_view, void (*)(char**)> jobs = {
        {"lopsided", lopsided}, {"contexts", contexts},   {"sessions", sessions},
        {"spawn", spawn},       {"forgetful", forgetful}, {"reset", reset},
        {"green", green},       {"capture", capture},     {"garbled", garbled},
        {"endless", endless},   {"alone", alone}};
    if (argc != 2 || !jobs.contains(argv[1])) {
        (void)std::fprintf(stderr, "Usage: jobs NAME, with a name from test/jobs.cpp\n");
        return 2;
    }
    jobs.at(argv[1])(argv);
    return 0;
}
