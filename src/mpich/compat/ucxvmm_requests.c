/* MPICH's faults in completing requests. */
#include "ucxvmm_handoff.h"
#include "ucxvmm_self.h"

MPIDI_UCXVMM_HOOK(MPIR_Request_completion_processing);
MPIDI_UCXVMM_HOOK(MPIR_Request_get_error);

_Thread_local bool MPIDI_UCXVMM_only_looking;

static bool is_partitioned(const MPIR_Request* request) {
    return request->kind == MPIR_REQUEST_KIND__PART_SEND ||
           request->kind == MPIR_REQUEST_KIND__PART_RECV;
}

/* The request that holds the status of a persistent one's start. Null if there is none. */
static MPIR_Request* start_of(MPIR_Request* request) {
    switch (request->kind) {
        case MPIR_REQUEST_KIND__PREQUEST_SEND:
        case MPIR_REQUEST_KIND__PREQUEST_RECV:
            return request->u.persist.real_request;
        case MPIR_REQUEST_KIND__PREQUEST_COLL:
            return request->u.persist_coll.real_request;
        default:
            return is_partitioned(request) && MPIR_Request_is_active(request) ? request : NULL;
    }
}

/* MPICH would report a file's error as that of a user's callback, by its number alone. */
static int with_cause(const MPIR_Request* request ATTRIBUTE((unused)), int error) {
#ifdef HAVE_ROMIO
    if (error && request->kind == MPIR_REQUEST_KIND__GREQUEST) {
        return MPIDI_UCXVMM_error_of_file_request(request, error);
    }
#endif
    return error;
}

/* MPI_Request_get_status would make a persistent request inactive, and its wait find no status. A
 * partitioned request would keep its error for its later starts. */
int __wrap_MPIR_Request_completion_processing(MPIR_Request* request, MPI_Status* status) {
    const MPIR_Request* start = MPIDI_UCXVMM_only_looking ? start_of(request) : NULL;
    if (start) {
        MPIR_Request_extract_status(start, status);
        return start->status.MPI_ERROR;
    }
    const bool partitioned = is_partitioned(request);
    const int error = __real_MPIR_Request_completion_processing(request, status);
    if (partitioned && MPIR_ERR_GET_CLASS(error) != MPI_ERR_TRUNCATE) {
        request->status.MPI_ERROR = MPI_SUCCESS;
    }
    return with_cause(request, error);
}

/* MPI_Testall asks this, and MPICH takes these kinds for an internal error. */
int __wrap_MPIR_Request_get_error(MPIR_Request* request) {
    if (request->kind != MPIR_REQUEST_KIND__PREQUEST_COLL && !is_partitioned(request)) {
        return __real_MPIR_Request_get_error(request);
    }
    const MPIR_Request* start = start_of(request);
    return (start ? start : request)->status.MPI_ERROR;
}

struct release {
    struct handoff handoff;
    MPIR_Comm* comm;
    int vci;
};

static bool release(struct handoff* handoff) {
    const struct release taken = *(struct release*)handoff;
    MPL_free(handoff);
    MPIDI_UCXVMM_unlock(taken.vci);
    MPIDI_UCXVMM_abort_on(MPIR_Comm_release(taken.comm));
    MPIDI_UCXVMM_lock(taken.vci);
    return true;
}

void MPIDI_UCXVMM_release_comm_later(MPIR_Request* request) {
    struct release* self = MPIDI_UCXVMM_state(sizeof(*self));
    *self = (struct release){{.step = release}, request->comm, MPIDI_Request_get_vci(request)};
    request->comm = NULL;
    MPIDI_UCXVMM_defer(self->vci, &self->handoff);
}
