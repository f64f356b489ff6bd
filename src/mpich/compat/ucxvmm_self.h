/* What ucxvmm-graft puts in the place of MPICH's calls, in files that other devices compile too.
 * In a communicator of one rank, MPICH copies the data and drops the copy's error. */
#ifndef UCXVMM_SELF_H_INCLUDED
#define UCXVMM_SELF_H_INCLUDED

#include "mpiimpl.h"

/* That of the first request, whose handler gets the errors of a start or a wait on a stream. */
MPIR_Comm* MPIDI_UCXVMM_comm_of(int count, const MPI_Request* handles);

#ifdef HAVE_CH4_NETMOD_UCXVMM
#define MPIDI_UCXVMM_NEEDS_WORLD (!MPIDI_UCXVMM_CONNECTS_BY_COMM)

__typeof__(MPIR_Localcopy) MPIDI_UCXVMM_copy_to_self;
__typeof__(MPID_Startall) MPIDI_UCXVMM_startall;
bool MPIDI_UCXVMM_answer_early(int kind, int* supported);
int MPIDI_UCXVMM_startall_enqueue(int count, const MPI_Request* handles);

/* During MPI_Request_get_status and its forms for arrays. */
extern _Thread_local bool MPIDI_UCXVMM_only_looking;

static inline int MPIDI_UCXVMM_looked(int error) {
    MPIDI_UCXVMM_only_looking = false;
    return error;
}

#define MPIDI_UCXVMM_LOOK(test, ...) \
    (MPIDI_UCXVMM_only_looking = true, MPIDI_UCXVMM_looked(test(__VA_ARGS__)))
#else
#define MPIDI_UCXVMM_NEEDS_WORLD false
#define MPIDI_UCXVMM_LOOK(test, ...) test(__VA_ARGS__)
#define MPIDI_UCXVMM_startall_enqueue(count, handles) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIDI_UCXVMM_answer_early(kind, supported) false
#define MPIDI_UCXVMM_startall MPID_Startall
#define MPIDI_UCXVMM_copy_to_self MPIR_Localcopy
#endif

#define MPIDI_UCXVMM_COPY_OR_FAIL(...)                      \
    do {                                                    \
        mpi_errno = MPIDI_UCXVMM_copy_to_self(__VA_ARGS__); \
        if (mpi_errno) {                                    \
            goto fn_fail;                                   \
        }                                                   \
    } while (0)

#endif
