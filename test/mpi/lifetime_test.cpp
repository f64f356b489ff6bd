// Threads, contexts, running kernels, and memory that is freed.
#include <atomic>
#include <thread>

#include "test/mpi/group.hpp"
#include "test/support/spinner.hpp"

namespace kit {
namespace {

using Lifetime = Pair;

TEST_F(Lifetime, ThreadsWithoutAContextStartAndWait) {
    for (const Kind kind : {Kind::device, Kind::pool, Kind::vmm}) {
        const Array array(kind, Type::strided(kLarge), sender ? 1 : 0);
        MPI_Request request = MPI_REQUEST_NULL;
        std::thread([&] {
            request = sender ? start_send(array) : start_receive(array);
            EXPECT_EQ(current_context(), nullptr);
        }).join();
        std::thread([&] {
            EXPECT_EQ(wait(request), MPI_SUCCESS);
            EXPECT_EQ(current_context(), nullptr);
        }).join();
        EXPECT_TRUE(array.holds(message_of(array.type, 1)));
    }
}

TEST_F(Lifetime, ThreadsCommunicateWhileAnotherLaunchesKernels) {
    std::atomic<bool> finished;
    std::thread launcher([&] {
        use_gpu(0);
        launch_until(finished);
    });
    std::vector<std::thread> threads;
    for (int tag = 0; tag < 4; ++tag) {
        MPI_Comm own = MPI_COMM_NULL;
        MPI_Comm_dup(comm, &own);
        threads.emplace_back([this, own, tag]() mutable {
            use_gpu(0);
            for (int round = 0; round < 6; ++round) {
                const Array out(round % 3 == 2 ? Kind::pool : Kind::device,
                                Type::strided(round % 3 == 0 ? kSmall : kLarge),
                                1 + static_cast<unsigned>(tag));
                const Array in(Kind::device, out.type);
                MPI_Status own_status;
                MPI_Sendrecv(out.data(), 1, out.type, peer, tag, in.data(), 1, in.type, peer, tag,
                             own, &own_status);
                EXPECT_TRUE(in.holds(out.packed()));
            }
            MPI_Comm_free(&own);
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    finished = true;
    launcher.join();
}

CUcontext new_context() {
    CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
    check(cuCtxCreate(&context, nullptr, 0, 0));
#else
    check(cuCtxCreate(&context, 0, 0));
#endif
    return context;
}

// Each message starts under the context that does not own its buffer.
TEST_F(Lifetime, BuffersOfTwoContextsTakeTurns) {
    CUcontext first = current_context();
    CUcontext second = new_context();
    for (const int bytes : {kSmall, kLarge, kSmall, kLarge}) {
        for (const auto& [owner, other] : {std::pair(first, second), std::pair(second, first)}) {
            check(cuCtxSetCurrent(owner));
            const Array array(Kind::device, Type::strided(bytes), sender ? 1 : 0);
            check(cuCtxSetCurrent(other));
            EXPECT_EQ(sender ? send(array) : receive(array), MPI_SUCCESS);
            EXPECT_EQ(current_context(), other);
            check(cuCtxSetCurrent(owner));
            EXPECT_TRUE(array.holds(message_of(array.type, 1)));
        }
    }
    MPI_Barrier(comm);
    check(cuCtxDestroy(second));
    check(cuCtxSetCurrent(first));
    const End end{Kind::device, Type::strided(kLarge)};
    exchange(end, end, best_route());
}

// The sender has freed memory that the receiver maps, so the receiver must close that mapping too.
TEST_F(Lifetime, AMessageCompletesWhileAKernelSpins) {
    const End earlier{Kind::device, Type::strided(kManyChunks, 200)};
    for (const bool on_default_stream : {true, false}) {
        const std::vector<int> places{0, 9000, 4000};
        const Type irregular =
            Type::make(MPI_Type_create_indexed_block, 3, 3000, places.data(), MPI_INT);
        const Array small(Kind::device, Type::strided(kSmall), sender ? 1 : 0);
        const Array large(Kind::device, irregular, sender ? 2 : 0);
        exchange(earlier, earlier, best_route());
        {
            const Spinner spinner(on_default_stream);
            MPI_Barrier(comm);
            for (const Array* array : {&large, &small, &large}) {
                EXPECT_EQ(sender ? send(*array) : receive(*array), MPI_SUCCESS);
                usleep(sender ? 120'000 : 0);
            }
            for (int round = 0; round < kRoundsForGraph; ++round) {
                EXPECT_EQ(sender ? send(large) : receive(large), MPI_SUCCESS);
            }
        }
        EXPECT_TRUE(small.holds(message_of(small.type, 1)));
        EXPECT_TRUE(large.holds(message_of(large.type, 2)));
    }
}

// The anchor keeps the block that small allocations share in being.
TEST_F(Lifetime, TheProgramOpensANewBufferWhereWeMappedTheOld) {
    if (best_route() != "direct") {
        GTEST_SKIP() << "needs two ranks on one node";
    }
    const Memory anchor(Kind::device, 1000);
    const Memory target(Kind::device, 4 << 20);
    std::uint64_t seed = 0;
    for (const int kibibytes : {64, 128, 32, 1024, 512, 4096, 2048, 64, 100}) {
        const int size = kibibytes << 10;
        const Bytes expected = pattern(static_cast<std::size_t>(size), ++seed);
        CUipcMemHandle handle{};
        std::optional<Memory> source;
        if (sender) {
            source.emplace(Kind::device, expected.size()).write(expected);
            check(cuIpcGetMemHandle(&handle, reinterpret_cast<CUdeviceptr>(source->data())));
        }
        MPI_Bcast(&handle, sizeof(handle), MPI_BYTE, 0, comm);
        if (sender) {
            MPI_Send(source->data(), size, MPI_BYTE, peer, 0, comm);
            continue;
        }
        CUdeviceptr opened = 0;
        Bytes seen(expected.size());
        const CUresult result =
            cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        EXPECT_EQ(result, CUDA_SUCCESS) << kibibytes;
        if (result == CUDA_SUCCESS) {
            copy(seen.data(), reinterpret_cast<void*>(opened), seen.size());
            check(cuIpcCloseMemHandle(opened));
            EXPECT_TRUE(same_bytes(seen, expected));
        }
        MPI_Recv(target.data(), size, MPI_BYTE, peer, 0, comm, &status);
    }
}

TEST_F(Lifetime, MessagesWorkAfterADeviceReset) {
    const std::vector<int> places{0, 9000, 4000};
    const Type irregular =
        Type::make(MPI_Type_create_indexed_block, 3, 3000, places.data(), MPI_INT);
    for (int round = 0; round < 2; ++round) {
        exchange({Kind::device, irregular}, {Kind::device, irregular}, best_route());
        exchange({Kind::device, Type::strided(kSmall)}, {Kind::device, Type::strided(kSmall)},
                 "eager");
        exchange({Kind::device, irregular}, {Kind::host, irregular}, "pipeline");
        MPI_Barrier(comm);
        check(cuDevicePrimaryCtxReset(0));
        use_gpu(0);
    }
}

// The first rank's VMM outlives the context in which it had mapped the others' memory.
TEST_F(Lifetime, AShortAllreduceWorksAfterADeviceReset) {
    const Numbers<int> numbers({0}, rank() == 0 ? Kind::vmm : Kind::device);
    for (int round = 0; round < 12; ++round) {
        copy(numbers.data(), &round, sizeof(round));
        EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, numbers.data(), 1, MPI_INT, MPI_SUM, comm),
                  MPI_SUCCESS);
        EXPECT_EQ(numbers.get(), std::vector{round * ranks()});
        if (round == 5 && rank() == 0) {
            check(cuDevicePrimaryCtxReset(0));
            use_gpu(0);
        }
    }
}

// The stock netmod leaks by the address of its record, so this tries two heaps.
TEST_F(Lifetime, FreedTypesLeaveNothingOnTheHeap) {
    const auto churn = [] {
        Type::strided(kSmall);
        const std::int64_t before = heap_bytes();
        for (int i = 0; i < 20'000; ++i) {
            Type::strided(kSmall);
        }
        EXPECT_LT(heap_bytes() - before, 200'000);
    };
    churn();
    std::thread(churn).join();
}

}  // namespace
}  // namespace kit
