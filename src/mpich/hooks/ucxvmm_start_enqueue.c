/* The two calls that we add to MPICH's. Its Fortran bindings name them whichever the device. */
#include "ucxvmm_self.h"

#pragma weak MPIX_Start_enqueue = PMPIX_Start_enqueue
#pragma weak MPIX_Startall_enqueue = PMPIX_Startall_enqueue

/* Errors go to the handler of the first request's communicator. */
static int start(const char* name, int count, const MPI_Request* handles) {
    int mpi_errno = MPI_SUCCESS;
    MPIR_Comm* comm = NULL;
    MPIR_ERRTEST_INITIALIZED_ORDIE();
    MPID_THREAD_CS_ENTER(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    if (count < 0 || (count > 0 && !handles)) {
        mpi_errno = count < 0 ? MPI_ERR_COUNT : MPI_ERR_ARG;
    }
    for (int i = 0; i < count && !mpi_errno; ++i) {
        MPIR_Request* request = NULL;
        if (HANDLE_GET_MPI_KIND(handles[i]) == MPIR_REQUEST &&
            HANDLE_GET_KIND(handles[i]) != HANDLE_KIND_INVALID) {
            MPIR_Request_get_ptr(handles[i], request);
        }
        mpi_errno = request ? MPI_SUCCESS : MPI_ERR_REQUEST;
        comm = comm || !request ? comm : request->comm;
    }
    mpi_errno = mpi_errno ? mpi_errno : MPIDI_UCXVMM_startall_enqueue(count, handles);
    mpi_errno = mpi_errno ? MPIR_Err_return_comm(comm, name, mpi_errno) : MPI_SUCCESS;
    MPID_THREAD_CS_EXIT(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    return mpi_errno;
}

int PMPIX_Start_enqueue(MPI_Request* request) {
    return start("MPIX_Start_enqueue", 1, request);
}

int PMPIX_Startall_enqueue(int count, MPI_Request array_of_requests[]) {
    return start("MPIX_Startall_enqueue", count, array_of_requests);
}
