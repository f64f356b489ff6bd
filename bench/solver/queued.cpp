#include "bench/solver/queued.hpp"

namespace bench {

#ifdef UCXVMM_HAVE_START_ENQUEUE

bool mpi_has_streams() {
    return true;
}

StreamComm::StreamComm(MPI_Comm parent) {
    CUstream cuda = solver_stream();
    MPI_Info info = MPI_INFO_NULL;
    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda, sizeof(void*));
    MPIX_Stream_create(info, &stream);
    MPIX_Stream_comm_create(parent, stream, &comm_);
    MPIX_Stream_free(&stream);
    MPI_Info_free(&info);
}

void queue_start_and_wait(int count, MPI_Request* requests) {
    MPIX_Startall_enqueue(count, requests);
    MPIX_Waitall_enqueue(count, requests, MPI_STATUSES_IGNORE);
}

void queue_sum(const void* terms, void* sums, int count, MPI_Comm comm) {
    MPIX_Allreduce_enqueue(terms, sums, count, MPI_DOUBLE, MPI_SUM, comm);
}

#else

bool mpi_has_streams() {
    return false;
}

StreamComm::StreamComm(MPI_Comm /*parent*/) {
    require(mpi_has_streams(), "this MPI cannot start a request on a stream");
}

void queue_start_and_wait(int /*count*/, MPI_Request* /*requests*/) {}
void queue_sum(const void* /*terms*/, void* /*sums*/, int /*count*/, MPI_Comm /*comm*/) {}

#endif

}  // namespace bench
