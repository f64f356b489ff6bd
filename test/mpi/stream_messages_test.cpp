// Messages on a CUDA stream that are matched anew, and MPI's ordinary calls beside them.
#include <array>
#include <thread>

#include "test/mpi/on_stream.hpp"

namespace kit {
namespace {

class StreamMessages : public OnStream {
  protected:
    MPI_Request queue_send(const Array& from, int tag = 0) {
        MPI_Request request = MPI_REQUEST_NULL;
        EXPECT_OK(MPIX_Isend_enqueue(from.data(), from.type.count, from.type, next, tag, stream,
                                     &request));
        return request;
    }

    int receive(const Array& to, int source, int tag) {
        return MPIX_Recv_enqueue(to.data(), to.type.count, to.type, source, tag, stream, &status);
    }

    void finish(MPI_Request request) {
        EXPECT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        EXPECT_EQ(request, MPI_REQUEST_NULL);
        stream.sync();
    }

    [[nodiscard]] std::size_t bytes_received() const {
        MPI_Count bytes = 0;
        MPI_Get_count_c(&status, MPI_BYTE, &bytes);
        return static_cast<std::size_t>(bytes);
    }

    MPI_Status status{};
};

TEST_F(StreamMessages, GoBetweenAnyKindsAndTypes) {
    const std::array kinds = {Kind::device, Kind::host,   Kind::pool,
                              Kind::vmm,    Kind::pinned, Kind::managed};
    for (int round = 0; round < std::ssize(kinds); ++round) {
        const int bytes = round % 2 == 0 ? kLarge : kSmall;
        const Type sent = round < 3 ? Type::strided(bytes) : Type::scattered(bytes);
        const Array from(kinds.at(static_cast<std::size_t>(round)), sent, seed(rank(), round));
        const Array to(kinds.at(static_cast<std::size_t>(round + 2) % kinds.size()),
                       round % 3 == 0 ? Type(MPI_BYTE, bytes) : Type::strided(bytes, 40), 0, 3);
        MPI_Request request = queue_send(from, round);
        EXPECT_OK(receive(to, previous, round));
        finish(request);
        EXPECT_TRUE(to.holds(message_of(sent, seed(previous, round)))) << round;
        EXPECT_TRUE(from.untouched());
        EXPECT_EQ(bytes_received(), sent.bytes());
    }
}

TEST_F(StreamMessages, OneTypeMaySpanTheHostAndTheDevice) {
    Numbers<int> on_device(counting(rank(), 100));
    std::vector<int> on_host = counting(1000 + rank(), 100);
    const std::array places = {reinterpret_cast<MPI_Aint>(on_device.data()),
                               reinterpret_cast<MPI_Aint>(on_host.data())};
    const Type both = Type::make(MPI_Type_create_hindexed_block, 2, 100, places.data(), MPI_INT);
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_OK(MPIX_Isend_enqueue(MPI_BOTTOM, 1, both, next, 0, stream, &request));
    const Numbers<int> between(counting(0, 200));
    EXPECT_OK(
        MPIX_Recv_enqueue(between.data(), 200, MPI_INT, previous, 0, stream, MPI_STATUS_IGNORE));
    finish(request);
    on_device.set(counting(0, 100, 0));
    on_host.assign(100, 0);
    EXPECT_OK(MPIX_Isend_enqueue(between.data(), 200, MPI_INT, previous, 0, stream, &request));
    EXPECT_OK(MPIX_Recv_enqueue(MPI_BOTTOM, 1, both, next, 0, stream, MPI_STATUS_IGNORE));
    finish(request);
    EXPECT_EQ(on_device.get(), counting(rank(), 100));
    EXPECT_EQ(on_host, counting(1000 + rank(), 100));
}

TEST_F(StreamMessages, AShorterOneLeavesTheRestAndTellsItsEnvelope) {
    for (const Kind kind : {Kind::device, Kind::host}) {
        const Type sent(MPI_BYTE, 333);
        const Array from(Kind::device, sent, seed(rank(), 0));
        const Array to(kind, Type::strided(kSmall));
        MPI_Request request = queue_send(from, 7);
        EXPECT_OK(receive(to, MPI_ANY_SOURCE, MPI_ANY_TAG));
        finish(request);
        Bytes expected = to.packed();
        std::ranges::copy(message_of(sent, seed(previous, 0)), expected.begin());
        EXPECT_TRUE(to.holds(expected));
        EXPECT_EQ(status.MPI_SOURCE, previous);
        EXPECT_EQ(status.MPI_TAG, 7);
        EXPECT_EQ(bytes_received(), 333U);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

// One buffer at each end, which only the stream's order keeps right.
TEST_F(StreamMessages, KeepTheOrderOfTheStreamWhileTheHostRunsAhead) {
    constexpr int kRounds = 50;
    const Numbers<int> values(counting(100 * rank(), kRounds));
    const Numbers<int> results(counting(0, kRounds, 0));
    const Numbers<int> buffers({0, 0});
    for (int round = 0; round < kRounds; ++round) {
        stream.copy(buffers.data(), values.data() + round, sizeof(int));
        std::array<MPI_Request, 2> requests{};
        EXPECT_OK(MPIX_Irecv_enqueue(buffers.data() + 1, 1, MPI_INT, previous, 0, stream,
                                     requests.data()));
        EXPECT_OK(MPIX_Isend_enqueue(buffers.data(), 1, MPI_INT, next, 0, stream, &requests[1]));
        EXPECT_OK(MPIX_Waitall_enqueue(2, requests.data(), MPI_STATUSES_IGNORE));
        stream.copy(results.data() + round, buffers.data() + 1, sizeof(int));
    }
    stream.sync();
    EXPECT_EQ(results.get(), counting(100 * previous, kRounds));
}

TEST_F(StreamMessages, QueueingWaitsForNoPeer) {
    const Array from(Kind::device, Type::strided(kLarge), seed(rank(), 0));
    const Array to(Kind::device, from.type);
    if (rank() == 0) {
        MPI_Request request = queue_send(from);
        EXPECT_OK(receive(to, previous, 0));
        MPI_Barrier(MPI_COMM_WORLD);
        finish(request);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_OK(receive(to, previous, 0));
        finish(queue_send(from));
    }
    EXPECT_TRUE(to.holds(message_of(from.type, seed(previous, 0))));
}

TEST_F(StreamMessages, OutliveTheirTypeAndCommunicator) {
    const Array from(Kind::device, Type::scattered(kSmall), seed(rank(), 0));
    const Array to(Kind::host, from.type);
    {
        const SlowGpu slow;
        MPI_Request request = MPI_REQUEST_NULL;
        EXPECT_OK(
            MPIX_Isend_enqueue(from.data(), 1, Type::scattered(kSmall), next, 0, stream, &request));
        EXPECT_OK(MPIX_Recv_enqueue(to.data(), 1, Type::scattered(kSmall), previous, 0, stream,
                                    MPI_STATUS_IGNORE));
        EXPECT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        stream.free();
        stream.sync();
    }
    EXPECT_TRUE(to.holds(message_of(from.type, seed(previous, 0))));
}

TEST_F(StreamMessages, MayBeEmptyOrForNobodyOrOneself) {
    const Array from(Kind::device, Type::strided(kSmall), 5);
    const Array to(Kind::device, from.type);
    EXPECT_OK(MPIX_Send_enqueue(from.data(), 1, from.type, MPI_PROC_NULL, 0, stream));
    EXPECT_OK(receive(to, MPI_PROC_NULL, 0));
    EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    EXPECT_OK(MPIX_Send_enqueue(nullptr, 0, MPI_INT, next, 1, stream));
    EXPECT_OK(receive(to, previous, 1));
    stream.sync();
    EXPECT_EQ(bytes_received(), 0U);
    EXPECT_TRUE(to.untouched());
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_OK(MPIX_Isend_enqueue(from.data(), 1, from.type, rank(), 2, stream, &request));
    EXPECT_OK(receive(to, rank(), 2));
    finish(request);
    EXPECT_TRUE(to.holds(from.packed()));
}

TEST_F(StreamMessages, OfADuplicateMatchOnlyEachOther) {
    MPI_Comm twin = MPI_COMM_NULL;
    EXPECT_OK(MPI_Comm_dup(stream, &twin));
    const Numbers<int> values({1, 2, 0, 0});
    std::array<MPI_Request, 2> requests{};
    EXPECT_OK(MPIX_Isend_enqueue(values.data(), 1, MPI_INT, next, 0, twin, requests.data()));
    EXPECT_OK(MPIX_Isend_enqueue(values.data() + 1, 1, MPI_INT, next, 0, stream, &requests[1]));
    EXPECT_OK(
        MPIX_Recv_enqueue(values.data() + 2, 1, MPI_INT, previous, 0, stream, MPI_STATUS_IGNORE));
    EXPECT_OK(
        MPIX_Recv_enqueue(values.data() + 3, 1, MPI_INT, previous, 0, twin, MPI_STATUS_IGNORE));
    EXPECT_OK(MPIX_Waitall_enqueue(2, requests.data(), MPI_STATUSES_IGNORE));
    stream.sync();
    EXPECT_EQ(values.get(), (std::vector{1, 2, 2, 1}));
    MPI_Comm_free(&twin);
}

TEST_F(StreamMessages, MatchTheOrdinaryCallsOfARankWithoutAStream) {
    const bool queues = rank() % 2 == 0;
    const StreamComm mixed(MPI_COMM_WORLD, queues);
    const Array from(Kind::device, Type::strided(kLarge), seed(rank(), 0));
    const Array to(Kind::device, from.type);
    if (queues) {
        MPI_Request request = MPI_REQUEST_NULL;
        EXPECT_OK(MPIX_Isend_enqueue(from.data(), 1, from.type, next, 3, mixed, &request));
        EXPECT_OK(MPIX_Recv_enqueue(to.data(), 1, to.type, previous, 3, mixed, &status));
        EXPECT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        mixed.sync();
    } else {
        EXPECT_TRUE(says(MPIX_Send_enqueue(from.data(), 1, from.type, next, 3, mixed),
                         "has no CUDA stream"));
        EXPECT_OK(MPI_Sendrecv(from.data(), 1, from.type, next, 3, to.data(), 1, to.type, previous,
                               3, mixed, &status));
    }
    EXPECT_TRUE(to.holds(message_of(from.type, seed(previous, 0))));
    EXPECT_EQ(bytes_received(), from.type.bytes());
    EXPECT_TRUE(says(MPIX_Allreduce_enqueue(MPI_IN_PLACE, to.data(), 1, MPI_INT, MPI_SUM, mixed),
                     "every rank"));
}

TEST_F(StreamMessages, AreSeenByProbesAndOrdinaryReceives) {
    const Array from(Kind::device, Type::strided(kLarge), seed(rank(), 0));
    const Array to(Kind::device, from.type);
    const std::array sends = {queue_send(from, 4), queue_send(from, 5)};
    EXPECT_OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, stream, &status));
    EXPECT_EQ(status.MPI_TAG, 4);
    EXPECT_EQ(bytes_received(), from.type.bytes());
    MPI_Message message = MPI_MESSAGE_NULL;
    EXPECT_OK(MPI_Mprobe(previous, 5, stream, &message, &status));
    EXPECT_OK(MPI_Mrecv(to.data(), 1, to.type, &message, &status));
    EXPECT_EQ(status.MPI_TAG, 5);
    EXPECT_TRUE(to.holds(message_of(from.type, seed(previous, 0))));
    int word = 0;
    EXPECT_EQ(class_of(MPI_Recv(&word, 1, MPI_INT, previous, 4, stream, &status)),
              MPI_ERR_TRUNCATE);

    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_OK(MPI_Irecv(&word, 1, MPI_INT, previous, 6, stream, &request));
    EXPECT_OK(MPI_Cancel(&request));
    EXPECT_OK(MPI_Wait(&request, &status));
    int cancelled = 0;
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_TRUE(cancelled);
    finish(sends[0]);
    finish(sends[1]);
}

TEST_F(StreamMessages, CannotBeCapturedAndLeaveTheCaptureWhole) {
    const Numbers<int> values({1, 0});
    const Graph graph(stream.cuda, [&] {
        EXPECT_TRUE(says(MPIX_Send_enqueue(values.data(), 1, MPI_INT, next, 0, stream),
                         "captured only as a persistent"));
        stream.copy(values.data() + 1, values.data(), sizeof(int));
    });
    graph.launch();
    stream.sync();
    EXPECT_EQ(values.get(), (std::vector{1, 1}));
}

TEST_F(StreamMessages, BadArgumentsAreNamed) {
    int word = 0;
    EXPECT_TRUE(
        says(MPIX_Send_enqueue(&word, 1, MPI_INT, next, 0, MPI_COMM_WORLD), "on no CUDA stream"));
    const Reservation hole(kGranule);
    EXPECT_EQ(class_of(MPIX_Send_enqueue(hole.data(), 1, MPI_INT, next, 0, stream)),
              MPI_ERR_BUFFER);
    if (gpu_count() > 1) {
        const auto elsewhere = [] {
            const OnGpu other(1);
            return Memory(Kind::device, 4);
        }();
        EXPECT_TRUE(says(MPIX_Send_enqueue(elsewhere.data(), 1, MPI_INT, next, 0, stream),
                         "not in the context of the stream"));
    }

    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPIX_Stream made = MPIX_STREAM_NULL;
    MPI_Info_set(info, "type", "CUstream");
    EXPECT_TRUE(says(MPIX_Stream_create(info, &made), "must be cudaStream_t"));
    MPI_Info_set(info, "type", "cudaStream_t");
    EXPECT_TRUE(says(MPIX_Stream_create(info, &made), "MPIX_Info_set_hex"));
    MPI_Info_set(info, "value", "0x007f1234567890");
    EXPECT_TRUE(says(MPIX_Stream_create(info, &made), "MPIX_Info_set_hex"));

    CUstream per_thread = CU_STREAM_PER_THREAD;
    MPI_Comm comm = MPI_COMM_NULL;
    MPIX_Info_set_hex(info, "value", &per_thread, sizeof(void*));
    EXPECT_OK(MPIX_Stream_create(info, &made));
    EXPECT_OK(MPIX_Stream_comm_create(MPI_COMM_SELF, made, &comm));
    const auto send = [&] { return MPIX_Send_enqueue(&word, 1, MPI_INT, MPI_PROC_NULL, 0, comm); };
    EXPECT_OK(send());
    std::thread([&] { EXPECT_TRUE(says(send(), "of another thread")); }).join();
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&made);
    MPI_Info_free(&info);
}

}  // namespace
}  // namespace kit
