#include "test/mpi/on_stream.hpp"

namespace kit {

testing::AssertionResult says(int error, const std::string& words) {
    if (error == MPI_SUCCESS) {
        return testing::AssertionFailure() << "the call succeeded";
    }
    const std::string text = text_of(error);
    return text.find(words) != std::string::npos ? testing::AssertionSuccess()
                                                 : testing::AssertionFailure() << text;
}

StreamComm::StreamComm(MPI_Comm parent, bool with_stream) {
    check(cuStreamCreateWithPriority(&cuda, CU_STREAM_NON_BLOCKING, 0));
    if (with_stream) {
        MPI_Info info = MPI_INFO_NULL;
        MPI_Info_create(&info);
        MPI_Info_set(info, "type", "cudaStream_t");
        MPIX_Info_set_hex(info, "value", &cuda, sizeof(void*));
        EXPECT_OK(MPIX_Stream_create(info, &stream_));
        MPI_Info_free(&info);
    }
    EXPECT_OK(MPIX_Stream_comm_create(parent, stream_, &comm));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

StreamComm::~StreamComm() {
    free();
    cuStreamDestroy(cuda);
}

void StreamComm::free() {
    if (comm != MPI_COMM_NULL) {
        EXPECT_OK(MPI_Comm_free(&comm));
    }
    if (stream_ != MPIX_STREAM_NULL) {
        EXPECT_OK(MPIX_Stream_free(&stream_));
    }
}

void StreamComm::copy(void* to, const void* from, std::size_t size) const {
    check(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from),
                        size, cuda));
}

Graph::Graph(CUstream stream, const std::function<void()>& work) : stream_(stream) {
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    work();
    CUgraph graph = nullptr;
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiateWithFlags(&instance_, graph, 0));
    check(cuGraphDestroy(graph));
}

void Requests::send(const Array& from, int peer, int tag, MPI_Comm comm) {
    EXPECT_OK(MPI_Send_init(from.data(), from.type.count, from.type, peer, tag, comm, add()));
}

void Requests::receive(const Array& to, int peer, int tag, MPI_Comm comm) {
    EXPECT_OK(MPI_Recv_init(to.data(), to.type.count, to.type, peer, tag, comm, add()));
}

void Requests::run() {
    EXPECT_OK(start());
    EXPECT_OK(wait());
}

void Requests::free() {
    for (MPI_Request& request : all) {
        EXPECT_OK(MPI_Request_free(&request));
    }
    all.clear();
}

void OnStream::SetUp() {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

void OnStream::TearDown() {
    stream.sync();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

}  // namespace kit
