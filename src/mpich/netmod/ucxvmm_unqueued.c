/* MPI's ordinary sends, receives and probes on a communicator that has a CUDA stream. */
#include "ucxvmm_streams.h"

struct unqueued {
    struct task task;
    MPIR_Request* request;
    int vci;
};

/* A matched probe's message, and then the transfer until it is over. The vci's lock guards it. */
static void** state_of(MPIR_Request* request) {
    return request->dev.ch4.netmod.ucxvmm.room;
}

static void begin(struct task* task) {
    (void)task;
}

static bool advance(struct task* task, bool may_wait) {
    (void)may_wait;
    const struct unqueued* self = (struct unqueued*)task;
    ucxvmm_arrival arrival;
    ucxvmm_code code = UCXVMM_OK;
    MPIDI_UCXVMM_lock(self->vci);
    const bool over = ucxvmm_unqueued_test(*state_of(self->request), &arrival, &code);
    if (over) {
        *state_of(self->request) = NULL;
        MPIDI_UCXVMM_report(&self->request->status, 0, &arrival);
        self->request->status.MPI_ERROR = MPIDI_UCXVMM_check(code);
    }
    MPIDI_UCXVMM_unlock(self->vci);
    return over;
}

static void destroy(struct task* task) {
    const struct unqueued* self = (struct unqueued*)task;
    MPIDI_UCXVMM_lock(self->vci);
    MPIDI_Request_complete_fast(self->request);
    MPIDI_UCXVMM_unlock(self->vci);
    MPL_free(task);
}

static int start(const ucxvmm_message* message, MPIR_Request* request) {
    ucxvmm_unqueued* transfer = NULL;
    int error = MPIDI_UCXVMM_check(
        ucxvmm_unqueued_start(request->comm->handle, message, *state_of(request), &transfer));
    if (error) {
        return error;
    }
    struct unqueued* self = MPL_malloc(sizeof(*self), MPL_MEM_OTHER);
    if (!self) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    *state_of(request) = transfer;
    *self = (struct unqueued){{.begin = begin, .advance = advance, .destroy = destroy},
                              request,
                              MPIDI_Request_get_vci(request)};
    MPIR_Request* own = NULL;
    error = MPIDI_UCXVMM_run(
        &self->task, (struct call){.form = NONBLOCKING, .comm = request->comm, .request = &own});
    MPIR_Request_free(own);
    return error;
}

static int create_request(MPIR_Request_kind_t kind, MPIR_Comm* comm, MPIR_Request** request) {
    const int vci = MPIDI_UCXVMM_stream_vci(comm, comm->rank);
    MPIDI_UCXVMM_lock(vci);
    const int error = MPIDI_UCXVMM_create_request(kind, vci, comm, request);
    MPIDI_UCXVMM_unlock(vci);
    if (!error) {
        *state_of(*request) = NULL;
    }
    return error;
}

static void discard_request(MPIR_Request** request) {
    const int vci = MPIDI_Request_get_vci(*request);
    MPIDI_UCXVMM_lock(vci);
    MPIDI_UCXVMM_discard_request(request);
    MPIDI_UCXVMM_unlock(vci);
}

int MPIDI_UCXVMM_start_unqueued(ucxvmm_buffer buffer, struct envelope envelope, bool sending,
                                MPIR_Request** request) {
    ucxvmm_message message = MPIDI_UCXVMM_message(buffer, envelope.rank, envelope.tag, sending);
    message.synchronous = sending && MPIR_PT2PT_ATTR_GET_SYNCFLAG(envelope.attributes);
    int error = create_request(sending ? MPIR_REQUEST_KIND__SEND : MPIR_REQUEST_KIND__RECV,
                               envelope.comm, request);
    if (!error && (error = start(&message, *request))) {
        discard_request(request);
    }
    return error;
}

int MPIDI_UCXVMM_receive_claimed(ucxvmm_buffer buffer, MPIR_Request* message) {
    const ucxvmm_message any = MPIDI_UCXVMM_message(buffer, MPI_ANY_SOURCE, MPI_ANY_TAG, false);
    return start(&any, message);
}

void MPIDI_UCXVMM_cancel_unqueued(MPIR_Request* request) {
    if (*state_of(request)) {
        ucxvmm_unqueued_cancel(*state_of(request));
    }
}

int MPIDI_UCXVMM_probe_unqueued(struct envelope from, int* flag, MPIR_Request** message,
                                MPI_Status* status) {
    const int error =
        message ? create_request(MPIR_REQUEST_KIND__MPROBE, from.comm, message) : MPI_SUCCESS;
    const ucxvmm_message wanted =
        MPIDI_UCXVMM_message(MPIDI_UCXVMM_bytes(NULL, 0), from.rank, from.tag, false);
    ucxvmm_arrival arrival;
    *flag = !error && ucxvmm_unqueued_probe(from.comm->handle, wanted.rank, wanted.tag,
                                            message ? state_of(*message) : NULL, &arrival);
    if (*flag && status != MPI_STATUS_IGNORE) {
        MPIDI_UCXVMM_report(status, 0, &arrival);
    }
    if (message && !error && !*flag) {
        discard_request(message);
    }
    return error;
}
