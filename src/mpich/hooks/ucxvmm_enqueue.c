/* The calls that queue sends, receives, starts and waits on a CUDA stream. */
#include "ucxvmm_self.h"
#include "ucxvmm_streams.h"

#include <pthread.h>

MPIDI_UCXVMM_HOOK(MPID_Irecv_enqueue);
MPIDI_UCXVMM_HOOK(MPID_Isend_enqueue);
MPIDI_UCXVMM_HOOK(MPID_Recv_enqueue);
MPIDI_UCXVMM_HOOK(MPID_Send_enqueue);
MPIDI_UCXVMM_HOOK(MPID_Waitall_enqueue);

/* Stands for the run of each persistent request that is active on a stream. MPI_Start then refuses
 * the request, and MPI_Wait gives this error in place of returning before the data has come. MPICH
 * never frees a request of such a handle. */
static MPIR_Request on_stream = {
    .handle = MPIR_REQUEST_COMPLETE, .kind = MPIR_REQUEST_KIND__COLL, .cc_ptr = &on_stream.cc};

static void word_the_error(void) {
    on_stream.status.MPI_ERROR = MPIDI_UCXVMM_error_of_class(
        MPI_ERR_REQUEST, "the request is active on a stream; complete it by MPIX_Wait_enqueue");
}

static MPIR_Request* request_of(MPI_Request handle) {
    MPIR_Request* request = NULL;
    if (handle != MPI_REQUEST_NULL) {
        MPIR_Request_get_ptr(handle, request);
    }
    return request;
}

/* Null unless it is persistent. */
static MPIR_Request** run_of(MPIR_Request* request) {
    if (request && request->kind == MPIR_REQUEST_KIND__PREQUEST_COLL) {
        return &request->u.persist_coll.real_request;
    }
    return request && (request->kind == MPIR_REQUEST_KIND__PREQUEST_SEND ||
                       request->kind == MPIR_REQUEST_KIND__PREQUEST_RECV)
               ? &request->u.persist.real_request
               : NULL;
}

void MPIDI_UCXVMM_report(void* statuses, int index, const ucxvmm_arrival* arrival) {
    MPI_Status* status = (MPI_Status*)statuses + index;
    status->MPI_SOURCE = arrival->rank == UCXVMM_NOBODY ? MPI_PROC_NULL : arrival->rank;
    status->MPI_TAG = arrival->tag == UCXVMM_ANY ? MPI_ANY_TAG : arrival->tag;
    MPIR_STATUS_SET_COUNT(*status, arrival->bytes);
    MPIR_STATUS_SET_CANCEL_BIT(*status, arrival->cancelled);
}

static int define_persistent(MPIR_Request* request) {
    if (request->kind == MPIR_REQUEST_KIND__PREQUEST_COLL) {
        return MPIDI_UCXVMM_error(
            UCXVMM_ERR_ARGUMENT,
            MPIDI_UCXVMM_is_on_streams(request->comm)
                ? "of the collectives, only allreduce, the all-to-alls and those of a "
                  "neighbourhood start on a stream"
                : "the request belongs to a communicator that is on no CUDA stream");
    }
    const MPIDI_prequest_t* given = &request->dev.ch4.preq;
    if (given->p_type == MPIDI_PTYPE_BSEND) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_ARGUMENT, "a buffered send cannot start on a stream");
    }
    ucxvmm_message message =
        MPIDI_UCXVMM_message(MPIDI_UCXVMM_describe(given->buffer, given->count, given->datatype),
                             given->rank, given->tag, given->p_type != MPIDI_PTYPE_RECV);
    message.synchronous = given->p_type == MPIDI_PTYPE_SSEND;
    return MPIDI_UCXVMM_check(
        ucxvmm_stream_define(request->comm->handle, request->handle, &message, true));
}

const ucxvmm_failure* MPIDI_UCXVMM_define_request(int handle) {
    return define_persistent(request_of(handle)) ? &MPIDI_UCXVMM_last_failure : NULL;
}

int MPIDI_UCXVMM_startall_enqueue(int count, const MPI_Request* handles) {
    for (int i = 0; i < count; ++i) {
        MPIR_Request** run = run_of(request_of(handles[i]));
        if (!run || *run) {
            return MPIDI_UCXVMM_error_of_class(
                MPI_ERR_REQUEST, run ? "a request is active already"
                                     : "a request is no persistent send, receive or collective");
        }
    }
    const int error =
        count > 0 ? MPIDI_UCXVMM_check(ucxvmm_stream_start(count, handles)) : MPI_SUCCESS;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, word_the_error);
    for (int i = 0; i < count && !error; ++i) {
        *run_of(request_of(handles[i])) = &on_stream;
    }
    return error;
}

static void discard(MPIR_Request* request) {
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_check(ucxvmm_stream_forget(request->handle)));
    MPIR_Request_free(request);
}

int __wrap_MPID_Waitall_enqueue(int count, MPI_Request* handles, MPI_Status* statuses) {
    const bool wanted = statuses != MPI_STATUSES_IGNORE;
    for (int i = 0; i < count; ++i) {
        MPIR_Request* request = request_of(handles[i]);
        MPIR_Request** run = run_of(request);
        if (run ? *run && *run != &on_stream
                : request && request->kind != MPIR_REQUEST_KIND__ENQUEUE) {
            return MPIDI_UCXVMM_error_of_class(
                MPI_ERR_REQUEST, "a request was not started on a stream; complete it by MPI_Wait");
        }
        if (wanted) {
            MPIR_Status_set_empty(&statuses[i]);
        }
    }
    const int error =
        MPIDI_UCXVMM_check(ucxvmm_stream_wait(count, handles, wanted ? statuses : NULL));
    for (int i = 0; i < count; ++i) {
        MPIR_Request* request = request_of(handles[i]);
        if (!request || (error && ucxvmm_stream_is_active(handles[i]))) {
            continue;
        }
        if (run_of(request)) {
            *run_of(request) = NULL;
        } else {
            discard(request);
            handles[i] = MPI_REQUEST_NULL;
        }
    }
    return error;
}

/* MPI_Wait refuses a request of this kind, once it sees it as complete. */
static int start_once(ucxvmm_buffer buffer, struct envelope envelope, bool sending,
                      MPIR_Request** made) {
    const ucxvmm_message message =
        MPIDI_UCXVMM_message(buffer, envelope.rank, envelope.tag, sending);
    MPIR_Request* request = MPIR_Request_create_from_pool_safe(MPIR_REQUEST_KIND__ENQUEUE, 0, 1);
    MPIR_cc_set(&request->cc, 0);
    MPIR_Comm_add_ref(envelope.comm);
    request->comm = envelope.comm;
    int error = MPIDI_UCXVMM_check(
        ucxvmm_stream_define(envelope.comm->handle, request->handle, &message, false));
    error = error ? error : MPIDI_UCXVMM_check(ucxvmm_stream_start(1, &request->handle));
    if (error) {
        discard(request);
    }
    *made = error ? NULL : request;
    return error;
}

static int run_once(ucxvmm_buffer buffer, struct envelope envelope, bool sending,
                    MPI_Status* status) {
    MPIR_Request* request = NULL;
    const int error = start_once(buffer, envelope, sending, &request);
    return error ? error : __wrap_MPID_Waitall_enqueue(1, &(MPI_Request){request->handle}, status);
}

int __wrap_MPID_Isend_enqueue(const void* address, MPI_Aint count, MPI_Datatype type, int rank,
                              int tag, MPIR_Comm* comm, MPIR_Request** request) {
    return start_once(MPIDI_UCXVMM_describe(address, count, type),
                      (struct envelope){rank, tag, comm, 0}, true, request);
}

int __wrap_MPID_Irecv_enqueue(void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                              MPIR_Comm* comm, MPIR_Request** request) {
    return start_once(MPIDI_UCXVMM_describe(address, count, type),
                      (struct envelope){rank, tag, comm, 0}, false, request);
}

int __wrap_MPID_Send_enqueue(const void* address, MPI_Aint count, MPI_Datatype type, int rank,
                             int tag, MPIR_Comm* comm) {
    return run_once(MPIDI_UCXVMM_describe(address, count, type),
                    (struct envelope){rank, tag, comm, 0}, true, MPI_STATUS_IGNORE);
}

int __wrap_MPID_Recv_enqueue(void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                             MPIR_Comm* comm, MPI_Status* status) {
    return run_once(MPIDI_UCXVMM_describe(address, count, type),
                    (struct envelope){rank, tag, comm, 0}, false, status);
}
