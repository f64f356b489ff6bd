// Jobs that end with work on a stream. Each test runs alone, and test/shell/streams.sh judges it.
#include <array>
#include <cstdlib>

#include "test/mpi/on_stream.hpp"

namespace kit {
namespace {

class StreamEndings : public OnStream {};

TEST_F(StreamEndings, APeerNeverStarts) {
    const Numbers<int> word({0});
    if (rank() == 0) {
        EXPECT_OK(MPIX_Recv_enqueue(word.data(), 1, MPI_INT, 1, 42, stream, MPI_STATUS_IGNORE));
        if (cuStreamSynchronize(stream.cuda) != CUDA_SUCCESS) {
            std::abort();
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(StreamEndings, AMessageIsTooLong) {
    const Numbers<int> words({0, 0, 0});
    EXPECT_OK(MPIX_Send_enqueue(words.data(), 2, MPI_INT, next, 5, stream));
    EXPECT_OK(
        MPIX_Recv_enqueue(words.data() + 2, 1, MPI_INT, previous, 5, stream, MPI_STATUS_IGNORE));
    stream.sync();
}

TEST_F(StreamEndings, APeersStagingCannotBeMapped) {
    const Array array(Kind::device, Type(MPI_BYTE, 3 << 20));
    Requests requests;
    rank() == 0 ? requests.send(array, 1, 0, stream) : requests.receive(array, 0, 0, stream);
    const Failing failing("cuIpcOpenMemHandle");
    requests.run();
    requests.run();
}

// Nothing here waits for the stream. The bytes are checked, and the graph is destroyed, at exit.
TEST(StreamEnding, FinalizeCompletesWhatIsQueued) {
    static std::array<int, 2> words = {rank(), -1};
    static const int previous = (rank() + ranks() - 1) % ranks();
    static std::optional<Graph> graph;
    static auto* const stream = new StreamComm;
    graph.emplace(stream->cuda, [&] {
        EXPECT_OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, words.data(), 1, MPI_INT, MPI_SUM, *stream));
    });
    if (simulated()) {
        SIMULATED(cuSimDelay)(50'000);
    }
    EXPECT_OK(MPIX_Send_enqueue(words.data(), 1, MPI_INT, (rank() + 1) % ranks(), 0, *stream));
    EXPECT_OK(MPIX_Recv_enqueue(&words[1], 1, MPI_INT, previous, 0, *stream, MPI_STATUS_IGNORE));
    stream->free();
    EXPECT_EQ(std::atexit([] {
                  if (words[1] != previous) {
                      std::abort();
                  }
              }),
              0);
}

}  // namespace
}  // namespace kit
