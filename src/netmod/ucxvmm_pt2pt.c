/* Point-to-point calls: MPICH's requests, tags and locks on one side, the library on the other. */
#include "ucxvmm_impl.h"

_Static_assert(sizeof(ucxvmm_operation) <= sizeof(MPIDI_UCXVMM_request_t), "no room in requests");
_Static_assert(MPIDI_CH4_MAX_VCIS <= UCXVMM_MAX_LANES, "more VCIs than lanes");

_Thread_local bool MPIDI_UCXVMM_flag_sends;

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
        MPIDIU_request_complete(request);
        return;
    }
    if (request->kind != MPIR_REQUEST_KIND__SEND) {
        set_envelope(&request->status, result);
    }
    MPIR_STATUS_SET_CANCEL_BIT(request->status, result->cancelled);
    if (result->code != UCXVMM_OK) {
        request->status.MPI_ERROR = MPIDI_UCXVMM_error(result->code, result->error);
    }
    MPIDIU_request_complete(request);
}

int MPIDI_UCXVMM_create_request(MPIR_Request_kind_t kind, int lane, MPIR_Request** request) {
    *request = MPIR_Request_create_from_pool(kind, lane, 2);
    return *request ? MPI_SUCCESS : MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of MPI requests");
}

static void discard_request(MPIR_Request** request) {
    MPIDIU_request_complete(*request);
    MPIDI_CH4_REQUEST_FREE(*request);
    *request = NULL;
}

int MPIDI_UCXVMM_started(ucxvmm_code code, MPIR_Request** request) {
    if (code != UCXVMM_OK) {
        discard_request(request);
    }
    return MPIDI_UCXVMM_check(code);
}

struct envelope {
    int rank;
    int tag;
    MPIR_Comm* comm;
    int context_offset;
};

struct destination {
    struct envelope to;
    int tag_flags; /* the error bits that collectives add */
    bool synchronous;
};

static int send_from_gpu(const ucxvmm_buffer* buffer, struct destination message,
                         MPIR_Request** request) {
    const struct envelope to = message.to;
    const int self = to.comm->rank;
    const int lane = MPIDI_UCX_get_vni(SRC_VCI_FROM_SENDER, to.comm, self, to.rank, to.tag);
    const ucxvmm_peer peer = {
        MPIDI_UCXVMM_world_rank(to.comm, to.rank),
        MPIDI_UCX_get_vni(DST_VCI_FROM_SENDER, to.comm, self, to.rank, to.tag)};
    const uint64_t tag = MPIDI_UCX_init_tag(to.comm->context_id + to.context_offset, self,
                                            (uint64_t)(to.tag | message.tag_flags));

    MPIDI_UCXVMM_lock(lane);
    int error = MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__SEND, lane, request);
    if (!error) {
        error = MPIDI_UCXVMM_started(ucxvmm_send(lane, peer, tag, message.synchronous, buffer,
                                                 MPIDI_UCXVMM_operation(*request)),
                                     request);
    }
    MPIDI_UCXVMM_unlock(lane);
    return error;
}

/* Returns false for host memory, which is the stock netmod's to send. */
static bool send_if_on_gpu(const void* address, MPI_Aint count, MPI_Datatype type,
                           struct destination message, MPIR_Request** request, int* error) {
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    *error = MPIDI_UCXVMM_inspect(address, count, type, &buffer, &on_gpu);
    if (*error) {
        return true;
    }
    if (on_gpu) {
        *error = send_from_gpu(&buffer, message, request);
    } else {
        ucxvmm_count_stock_send(MPIDI_UCXVMM_size(count, type));
    }
    return on_gpu;
}

int MPIDI_UCXVMM_isend(const void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                       MPIR_Comm* comm, int context_offset, MPIDI_av_entry_t* av,
                       MPIR_Request** request) {
    int error = MPI_SUCCESS;
    if ((MPIDI_UCXVMM_counting || MPIDI_UCXVMM_gpu_in_use()) &&
        send_if_on_gpu(address, count, type,
                       (struct destination){{rank, tag, comm, context_offset}, 0, false}, request,
                       &error)) {
        return error;
    }
    return MPIDI_UCX_stock_isend(address, count, type, rank, tag, comm, context_offset, av,
                                 request);
}

int MPIDI_UCXVMM_issend(const void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                        MPIR_Comm* comm, int context_offset, MPIDI_av_entry_t* av,
                        MPIR_Request** request) {
    const struct destination message = {{rank, tag, comm, context_offset}, 0, true};
    int error = MPI_SUCCESS;
    if (send_if_on_gpu(address, count, type, message, request, &error)) {
        return error;
    }
    return MPIDI_UCX_stock_issend(address, count, type, rank, tag, comm, context_offset, av,
                                  request);
}

int MPIDI_UCXVMM_isend_coll(const void* address, MPI_Aint count, MPI_Datatype type, int rank,
                            int tag, MPIR_Comm* comm, int context_offset, MPIDI_av_entry_t* av,
                            MPIR_Request** request, MPIR_Errflag_t* failure) {
    struct destination message = {{rank, tag, comm, context_offset}, 0, false};
    if (MPIDI_UCXVMM_flag_sends) {
        *failure = MPIR_ERR_OTHER;
    }
    if (*failure == MPIR_ERR_PROC_FAILED) {
        MPIR_TAG_SET_PROC_FAILURE_BIT(message.tag_flags);
    } else if (*failure != MPIR_ERR_NONE) {
        MPIR_TAG_SET_ERROR_BIT(message.tag_flags);
    }
    int error = MPI_SUCCESS;
    if (send_if_on_gpu(address, count, type, message, request, &error)) {
        return error;
    }
    return MPIDI_UCX_stock_isend_coll(address, count, type, rank, tag, comm, context_offset, av,
                                      request, failure);
}

/* MPICH's active messages, which carry accumulates and partitioned sends. It packs GPU data
 * first. */
int MPIDI_UCXVMM_am_isend(int rank, MPIR_Comm* comm, int handler, const void* header,
                          MPI_Aint header_size, const void* address, MPI_Aint count,
                          MPI_Datatype type, int lane, int peer_lane, MPIR_Request* request) {
    ucxvmm_buffer buffer;
    const int error =
        MPIDI_UCXVMM_inspect(address, count, type, &buffer, &MPIDI_UCXVMM_next_is_gpu);
    return error ? error
                 : MPIDI_UCX_stock_am_isend(rank, comm, handler, header, header_size, address,
                                            count, type, lane, peer_lane, request);
}

/* UCX cannot take a send back, and neither can we: it completes as if never cancelled. */
int MPIDI_UCXVMM_cancel_send(MPIR_Request* request) {
    (void)request;
    return MPI_SUCCESS;
}

struct pattern {
    int lane;
    uint64_t tag;
    uint64_t mask;
};

static inline struct pattern pattern_of(struct envelope from) {
    return (struct pattern){
        MPIDI_UCX_get_vni(DST_VCI_FROM_RECVER, from.comm, from.rank, from.comm->rank, from.tag),
        MPIDI_UCX_recv_tag(from.tag, from.rank, from.comm->recvcontext_id + from.context_offset),
        MPIDI_UCX_tag_mask(from.tag, from.rank)};
}

int MPIDI_UCXVMM_irecv(void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                       MPIR_Comm* comm, int context_offset, MPIDI_av_entry_t* av,
                       MPIR_Request** request, MPIR_Request* partner) {
    (void)av;
    (void)partner;
    const bool plain = HANDLE_IS_BUILTIN(type) && !MPIDI_UCXVMM_gpu_in_use();
    ucxvmm_buffer buffer;
    int error = plain ? MPI_SUCCESS : MPIDI_UCXVMM_describe(address, count, type, &buffer);
    if (error) {
        return error;
    }
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, context_offset});
    MPIDI_UCXVMM_lock(wanted.lane);
    error = MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__RECV, wanted.lane, request);
    if (!error) {
        ucxvmm_operation* operation = MPIDI_UCXVMM_operation(*request);
        error = MPIDI_UCXVMM_started(
            plain ? ucxvmm_receive_bytes(wanted.lane, wanted.tag, wanted.mask, address,
                                         count * MPIR_Datatype_get_basic_size(type), operation)
                  : ucxvmm_receive(wanted.lane, wanted.tag, wanted.mask, &buffer, operation),
            request);
    }
    MPIDI_UCXVMM_unlock(wanted.lane);
    return error;
}

int MPIDI_UCXVMM_imrecv(void* address, MPI_Aint count, MPI_Datatype type, MPIR_Request* message) {
    ucxvmm_buffer buffer;
    const int error = MPIDI_UCXVMM_describe(address, count, type, &buffer);
    if (error) {
        return error;
    }
    const int lane = MPIDI_Request_get_vci(message);
    MPIDI_UCXVMM_lock(lane);
    const ucxvmm_code code = ucxvmm_receive_claimed(&buffer, MPIDI_UCXVMM_operation(message));
    MPIDI_UCXVMM_unlock(lane);
    return MPIDI_UCXVMM_check(code);
}

/* ch4 holds the lane's lock. */
int MPIDI_UCXVMM_cancel_recv(MPIR_Request* request) {
    if (!MPIR_Request_is_complete(request)) {
        ucxvmm_cancel(MPIDI_UCXVMM_operation(request));
    }
    return MPI_SUCCESS;
}

static bool probe(struct pattern wanted, ucxvmm_operation* claim, MPI_Status* status) {
    ucxvmm_result found;
    if (!ucxvmm_probe(wanted.lane, wanted.tag, wanted.mask, claim, &found)) {
        return false;
    }
    if (status != MPI_STATUS_IGNORE) {
        set_envelope(status, &found);
        MPIR_STATUS_SET_CANCEL_BIT(*status, false);
    }
    return true;
}

int MPIDI_UCXVMM_iprobe(int rank, int tag, MPIR_Comm* comm, int context_offset,
                        MPIDI_av_entry_t* av, int* flag, MPI_Status* status) {
    (void)av;
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, context_offset});
    MPIDI_UCXVMM_lock(wanted.lane);
    *flag = probe(wanted, NULL, status);
    MPIDI_UCXVMM_unlock(wanted.lane);
    return MPI_SUCCESS;
}

int MPIDI_UCXVMM_improbe(int rank, int tag, MPIR_Comm* comm, int context_offset,
                         MPIDI_av_entry_t* av, int* flag, MPIR_Request** message,
                         MPI_Status* status) {
    (void)av;
    const struct pattern wanted = pattern_of((struct envelope){rank, tag, comm, context_offset});
    MPIDI_UCXVMM_lock(wanted.lane);
    const int error = MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__MPROBE, wanted.lane, message);
    *flag = !error && probe(wanted, MPIDI_UCXVMM_operation(*message), status);
    if (!error && !*flag) {
        discard_request(message);
    }
    MPIDI_UCXVMM_unlock(wanted.lane);
    return error;
}

int MPIDI_UCXVMM_progress(int vci, int blocking) {
    (void)blocking;
    return vci < MPIDI_UCX_global.num_vnis ? MPIDI_UCXVMM_check(ucxvmm_progress(vci)) : MPI_SUCCESS;
}
