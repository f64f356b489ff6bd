/* Sends. GPU memory goes to the library, and host memory to the stock netmod. */
#include "ucxvmm_trap.h"

struct message {
    const void* address;
    MPI_Aint count;
    MPI_Datatype type;
    struct envelope to;
    bool synchronous;
    int failure; /* of the collective that it belongs to */
};

static uint64_t tag_of(const struct message* message) {
    const struct envelope to = message->to;
    int tag = to.tag;
    if (message->failure == MPIR_ERR_PROC_FAILED) {
        MPIR_TAG_SET_PROC_FAILURE_BIT(tag);
    } else if (message->failure != 0) {
        MPIR_TAG_SET_ERROR_BIT(tag);
    }
    return MPIDI_UCX_init_tag(to.comm->context_id + MPIR_PT2PT_ATTR_CONTEXT_OFFSET(to.attributes),
                              to.comm->rank, (uint64_t)tag);
}

static uint64_t subject_of(struct envelope to) {
    return MPIDI_UCX_init_tag(
        to.comm->recvcontext_id + MPIR_PT2PT_ATTR_CONTEXT_OFFSET(to.attributes), 0,
        (uint64_t)to.tag);
}

static void end_host_copy(MPIR_Request* request, ucs_status_t status) {
    MPL_free(MPIDI_UCXVMM_send_state(request)->host_copy);
    if (status != UCS_OK) {
        request->status.MPI_ERROR =
            MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT, ucs_status_string(status));
    }
    MPIDI_Request_complete_fast(request);
}

static void on_host_copy_sent(void* sending, ucs_status_t status, void* request) {
    end_host_copy(request, status);
    ucp_request_free(sending);
}

/* The library knows only the ranks of this job. A process that was spawned or connected to gets a
 * packed copy, as an ordinary message. */
static int send_host_copy(const struct message* message, ucp_ep_h endpoint, MPIR_Request* request) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(message->count, message->type);
    void* copy = NULL;
    const int error =
        MPIDI_UCXVMM_pack_to_host(message->address, message->count, message->type, &copy);
    if (error) {
        MPL_free(copy);
        return error;
    }
    MPIDI_UCXVMM_send_state(request)->host_copy = copy;
    const ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_host_copy_sent,
        .user_data = request};
    ucs_status_ptr_t sending = (message->synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
        endpoint, copy, (size_t)bytes, tag_of(message), &how);
    if (!UCS_PTR_IS_PTR(sending)) {
        end_host_copy(request, UCS_PTR_STATUS(sending));
    }
    return MPI_SUCCESS;
}

static int send_from_gpu(const ucxvmm_buffer* buffer, const struct message* message,
                         MPIR_Request** request) {
    const struct envelope to = message->to;
    const int self = to.comm->rank;
    int vci = 0;
    ucxvmm_peer peer = {MPIDI_UCXVMM_world_rank(to.comm, to.rank), 0};
    MPIDI_EXPLICIT_VCIS(to.comm, to.attributes, self, to.rank, vci, peer.vci);
    if (vci == 0 && peer.vci == 0) {
        vci = MPIDI_get_vci(SRC_VCI_FROM_SENDER, to.comm, self, to.rank, to.tag);
        peer.vci = MPIDI_get_vci(DST_VCI_FROM_SENDER, to.comm, self, to.rank, to.tag);
    }

    MPIDI_UCXVMM_lock(vci);
    int error = MPIDI_UCXVMM_create_request(MPIR_REQUEST_KIND__SEND, vci, to.comm, request);
    if (!error) {
        MPIDI_UCXVMM_send_state(*request)->subject = subject_of(to);
        error =
            peer.rank == MPIDI_UCXVMM_STRANGER
                ? send_host_copy(message, MPIDI_UCX_COMM_TO_EP(to.comm, to.rank, vci, peer.vci),
                                 *request)
                : MPIDI_UCXVMM_check(ucxvmm_send(vci, peer, tag_of(message), message->synchronous,
                                                 buffer, MPIDI_UCXVMM_operation(*request)));
        if (error) {
            MPIDI_UCXVMM_discard_request(request);
        }
    }
    MPIDI_UCXVMM_unlock(vci);
    return error;
}

int MPIDI_UCXVMM_send_last_failure(MPI_Aint bytes, struct envelope to, MPIR_Request** request) {
    const ucxvmm_failure failure = MPIDI_UCXVMM_last_failure;
    const bool alone = to.comm->remote_size == 1 && to.comm->comm_kind == MPIR_COMM_KIND__INTRACOMM;
    if (alone || !MPIDI_UCXVMM_job_has_gpus ||
        MPIDI_UCXVMM_world_rank(to.comm, to.rank) == MPIDI_UCXVMM_STRANGER) {
        /* Such a peer takes no message of the library's. */
        MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_error(failure.code, failure.cause));
    }
    const ucxvmm_buffer buffer = MPIDI_UCXVMM_failed_bytes(bytes, &failure);
    return send_from_gpu(&buffer, &(struct message){.to = to}, request);
}

static bool continues_a_failure(struct envelope to) {
    return MPIDI_UCXVMM_a_trap_has_failed && MPIDI_UCXVMM_has_failed(subject_of(to));
}

/* A stream's own vci has no lock, and only its thread may touch it. */
static void revoke_freed(void) {
    for (int vci = 0; vci < MPIDI_UCX_global.num_vcis && !MPIDI_VCI_IS_EXPLICIT(vci); ++vci) {
        MPIDI_UCXVMM_lock(vci);
        ucxvmm_revoke_freed(vci);
        MPIDI_UCXVMM_unlock(vci);
    }
}

/* Returns false for good data in host memory, which is the stock netmod's to send. */
static bool send_if_ours(const struct message* message, MPIR_Request** request, int* error) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(message->count, message->type);
    if (bytes == 0 || !continues_a_failure(message->to)) {
        ucxvmm_buffer buffer = MPIDI_UCXVMM_bytes(NULL, 0);
        bool on_gpu = false;
        *error =
            MPIDI_UCXVMM_inspect(message->address, message->count, message->type, &buffer, &on_gpu);
        if (!*error && !on_gpu) {
            if (ucxvmm_holds_ipc_handle(&buffer)) {
                revoke_freed();
            }
            ucxvmm_count_stock_send(bytes);
            return false;
        }
        *error = *error ? *error : send_from_gpu(&buffer, message, request);
        if (!*error) {
            return true;
        }
        if (MPIDI_UCXVMM_catch_for(subject_of(message->to))) {
            MPIDI_UCXVMM_has_failed(subject_of(message->to)); /* words it for the peer */
        } else if (MPIDI_UCXVMM_was_mistake()) {
            return true;
        }
    }
    *error = MPIDI_UCXVMM_send_last_failure(bytes, message->to, request);
    return true;
}

int MPIDI_UCXVMM_isend(const void* address, MPI_Aint count, MPI_Datatype type, int rank, int tag,
                       MPIR_Comm* comm, int attributes, MPIDI_av_entry_t* av,
                       MPIR_Request** request) {
    if (MPIDI_UCXVMM_counting || MPIDI_UCXVMM_gpu_in_use() || MPIDI_UCXVMM_a_trap_has_failed) {
        const struct message message = {address,
                                        count,
                                        type,
                                        {rank, tag, comm, attributes},
                                        MPIR_PT2PT_ATTR_GET_SYNCFLAG(attributes),
                                        MPIR_PT2PT_ATTR_GET_ERRFLAG(attributes)};
        int error = MPI_SUCCESS;
        if (send_if_ours(&message, request, &error)) {
            return error;
        }
    }
    return MPIDI_UCX_stock_isend(address, count, type, rank, tag, comm, attributes, av, request);
}

int MPIDI_UCXVMM_startall(int count, MPIR_Request* requests[]) {
    return MPID_Startall(count, requests);
}

/* UCX cannot take a send back, and neither can we: it completes as if never cancelled. */
int MPIDI_UCXVMM_cancel_send(MPIR_Request* request) {
    (void)request;
    return MPI_SUCCESS;
}
