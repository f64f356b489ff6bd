/* Receives and probes, for all kinds of memory, and the completion of the library's operations. */
#include "ucxvmm_trap.h"

_Static_assert(sizeof(ucxvmm_operation) <= sizeof(MPIDI_UCXVMM_request_t), "no room in requests");
_Static_assert(MPIDI_CH4_MAX_VCIS <= UCXVMM_MAX_VCIS, "more VCIs than vcis");

static void set_envelope(MPI_Status* status, const ucxvmm_result* result) {
    status->MPI_SOURCE = MPIDI_UCX_get_source(result->tag);
    status->MPI_TAG = MPIDI_UCX_get_tag(result->tag);
    MPIR_STATUS_SET_COUNT(*status, result->bytes);
}

void MPIDI_UCXVMM_complete(ucxvmm_operation* operation, const ucxvmm_result* result) {
    MPIR_Request* request =
        (MPIR_Request*)((char*)operation - offsetof(MPIR_Request, dev.ch4.netmod.ucxvmm));
    if (request->kind == MPIR_REQUEST_KIND__RMA) {
        MPIDI_UCXVMM_complete_access(request, result);
        MPIDI_Request_complete_fast(request);
        return;
    }
    if (request->kind != MPIR_REQUEST_KIND__SEND) {
        set_envelope(&request->status, result);
    }
    MPIR_STATUS_SET_CANCEL_BIT(request->status, result->cancelled);
    if (result->code != UCXVMM_OK) {
        const int error = MPIDI_UCXVMM_error(result->code, result->error);
        const uint64_t subject = request->kind == MPIR_REQUEST_KIND__SEND
                                     ? MPIDI_UCXVMM_send_state(request)->subject
                                     : result->tag;
        /* MPICH has its own ways with counts that differ. */
        if (result->code == UCXVMM_ERR_TRUNCATED || !MPIDI_UCXVMM_catch_for(subject)) {
            request->status.MPI_ERROR = error;
        }
    }
    MPIDI_Request_complete_fast(request);
}

struct pattern {
    int vci;
    uint64_t tag;
    uint64_t mask;
};

static inline struct pattern pattern_of(struct envelope from) {
    MPIR_Comm* comm = from.comm;
    int vci = 0;
    int peer_vci = 0;
    MPIDI_EXPLICIT_VCIS(comm, from.attributes, from.rank, comm->rank, peer_vci, vci);
    if (vci == 0 && peer_vci == 0) {
        vci = MPIDI_get_vci(DST_VCI_FROM_RECVER, comm, from.rank, comm->rank, from.tag);
    }
    const int context = comm->recvcontext_id + MPIR_PT2PT_ATTR_CONTEXT_OFFSET(from.attributes);
    return (struct pattern){vci, MPIDI_UCX_recv_tag(from.tag, from.rank, context),
                            MPIDI_UCX_tag_mask(from.tag, from.rank) & ~MPIDI_UCXVMM_marker_in_use};
}

static ucxvmm_code post_buffer(const struct pattern* wanted, const ucxvmm_buffer* buffer,
                               ucxvmm_operation* operation) {
    return wanted ? ucxvmm_receive(wanted->vci, wanted->tag, wanted->mask, buffer, operation)
                  : ucxvmm_receive_claimed(buffer, operation);
}

/* Without a pattern, the operation has claimed its message. A receive that fails here still takes
 * one, unless it is to be refused. */
static int post(const struct pattern* wanted, void* address, MPI_Aint count, MPI_Datatype type,
                ucxvmm_operation* operation) {
    ucxvmm_buffer buffer;
    int error = MPIDI_UCXVMM_describe(address, count, type, &buffer);
    error = error ? error : MPIDI_UCXVMM_check(post_buffer(wanted, &buffer, operation));
    if (!error ||
        (!(wanted && MPIDI_UCXVMM_catch_for(wanted->tag)) && MPIDI_UCXVMM_was_mistake())) {
        return error;
    }
    buffer = MPIDI_UCXVMM_failed_bytes(MPIDI_UCXVMM_size(count, type), &MPIDI_UCXVMM_last_failure);
    return MPIDI_UCXVMM_check(post_buffer(wanted, &buffer, operation));
}

int MPIDI_UCXVMM_irecv(void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                       MPIR_Comm* comm, int attributes, MPIDI_av_entry_t* av,
                       MPIR_Request** request, MPIR_Request* partner) {
    (void)av;
    (void)partner;
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, attributes});
    MPIDI_UCXVMM_lock(wanted.vci);
    int error = MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__RECV, wanted.vci, comm, request);
    if (!error) {
        ucxvmm_operation* operation = MPIDI_UCXVMM_operation(*request);
        error = HANDLE_IS_BUILTIN(type) && !MPIDI_UCXVMM_gpu_in_use()
                    ? MPIDI_UCXVMM_check(ucxvmm_receive_bytes(
                          wanted.vci, wanted.tag, wanted.mask, address,
                          count * MPIR_Datatype_get_basic_size(type), operation))
                    : post(&wanted, address, count, type, operation);
        if (error) {
            MPIDI_UCXVMM_discard_request(request);
        }
    }
    MPIDI_UCXVMM_unlock(wanted.vci);
    return error;
}

int MPIDI_UCXVMM_imrecv(void* address, MPI_Aint count, MPI_Datatype type, MPIR_Request* message) {
    const int vci = MPIDI_Request_get_vci(message);
    MPIDI_UCXVMM_lock(vci);
    const int error = post(NULL, address, count, type, MPIDI_UCXVMM_operation(message));
    MPIDI_UCXVMM_unlock(vci);
    return error;
}

/* ch4 holds the vci's lock. */
int MPIDI_UCXVMM_cancel_recv(MPIR_Request* request, bool blocking) {
    (void)blocking;
    if (!MPIR_Request_is_complete(request)) {
        ucxvmm_cancel(MPIDI_UCXVMM_operation(request));
    }
    return MPI_SUCCESS;
}

static bool probe(struct pattern wanted, ucxvmm_operation* claim, MPI_Status* status) {
    ucxvmm_result found;
    if (!ucxvmm_probe(wanted.vci, wanted.tag, wanted.mask, claim, &found)) {
        return false;
    }
    if (status != MPI_STATUS_IGNORE) {
        set_envelope(status, &found);
        MPIR_STATUS_SET_CANCEL_BIT(*status, false);
    }
    return true;
}

int MPIDI_UCXVMM_iprobe(int rank, int tag, MPIR_Comm* comm, int attributes, MPIDI_av_entry_t* av,
                        int* flag, MPI_Status* status) {
    (void)av;
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, attributes});
    MPIDI_UCXVMM_lock(wanted.vci);
    *flag = probe(wanted, NULL, status);
    MPIDI_UCXVMM_unlock(wanted.vci);
    return MPI_SUCCESS;
}

int MPIDI_UCXVMM_improbe(int rank, int tag, MPIR_Comm* comm, int attributes, MPIDI_av_entry_t* av,
                         int* flag, MPIR_Request** message, MPI_Status* status) {
    (void)av;
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, attributes});
    MPIDI_UCXVMM_lock(wanted.vci);
    const int error =
        MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__MPROBE, wanted.vci, comm, message);
    *flag = !error && probe(wanted, MPIDI_UCXVMM_operation(*message), status);
    if (!error && !*flag) {
        MPIDI_UCXVMM_discard_request(message);
    }
    MPIDI_UCXVMM_unlock(wanted.vci);
    return error;
}
