/* Start-up. */
#include "ucxvmm_am.h"

bool MPIDI_UCXVMM_job_has_gpus;
bool MPIDI_UCXVMM_world_agrees;

/* UCX opens its System V segments to the user's whole group. Its POSIX ones are private, and do the
 * same work. A list of transports from the environment or a file is left as it is. */
static void avoid_system_v(ucp_config_t* config) {
    char* options = NULL;
    size_t size = 0;
    FILE* stream = getenv("UCX_TLS") ? NULL : open_memstream(&options, &size);
    if (!stream) {
        return;
    }
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    if (fclose(stream) == 0 && strstr(options, "UCX_TLS=all\n")) {
        ucp_config_modify(config, "TLS", "^sysv");
    }
    MPL_direct_free(options);
}

/* The stock netmod makes its UCP context from what this returns. */
MPIDI_UCXVMM_HOOK(ucp_config_read);

ucs_status_t __wrap_ucp_config_read(const char* prefix, const char* file, ucp_config_t** config) {
    const ucs_status_t status = __real_ucp_config_read(prefix, file, config);
    if (status == UCS_OK) {
        ucxvmm_configure_ucx(*config); /* it fails only on a bad setting, which start-up reports */
        avoid_system_v(*config);
    }
    return status;
}

static ucp_worker_h worker(int vci) {
    return MPIDI_UCX_global.ctx[vci].worker;
}

static ucp_ep_h endpoint(int vci, ucxvmm_peer peer) {
    return MPIDI_UCX_AV_TO_EP(MPIDI_UCXVMM_ADDRESS_OF(peer.rank), vci, peer.vci);
}

/* An error here is another operation's, which has its own way to tell. */
static void poll_once(int vci) {
    MPIDI_UCXVMM_lock(vci);
    (void)MPIDI_progress_test_vci(vci);
    MPIDI_UCXVMM_unlock(vci);
    MPID_THREAD_CS_YIELD(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

/* A stream's own VCI has no lock, and only its thread may touch it. */
static void revoke_freed(int held) {
    ucxvmm_revoke_freed(held);
    MPIDI_UCXVMM_unlock(held);
    for (int vci = 0; vci < MPIDI_UCX_global.num_vcis && !MPIDI_VCI_IS_EXPLICIT(vci); ++vci) {
        if (vci != held) {
            MPIDI_UCXVMM_lock(vci);
            ucxvmm_revoke_freed(vci);
            MPIDI_UCXVMM_unlock(vci);
        }
    }
    MPIDI_UCXVMM_lock(held);
}

int MPIDI_UCXVMM_init_local(int* tag_bits) {
    char byte = 0;
    MPIR_Typerep_copy(&byte, "", 1, MPIR_TYPEREP_FLAG_NONE);
    if (!MPIDI_UCXVMM_hooks_seen) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_INTERNAL,
                                  "this MPICH was linked without ucxvmm's hooks; rebuild it as a "
                                  "shared library without link-time optimisation");
    }

    MPIDI_UCXVMM_peers_may_leave = false;
    int error = MPIDI_UCX_init_local(tag_bits);
    if (error) {
        return error;
    }
    *tag_bits = MPL_MIN(*tag_bits, MPIDI_UCX_TAG_BITS - 1);
    MPIR_Process.tag_bits = *tag_bits; /* MPICH sets it later, and the mask depends on it */
    const ucxvmm_job job = {.rank = MPIR_Process.rank,
                            .size = MPIR_Process.size,
                            .context = MPIDI_UCX_global.context,
                            .own_tag_bit = UINT64_C(1) << *tag_bits,
                            .exact_mask = MPIDI_UCX_tag_mask(0, 0),
                            .gpu_enabled = MPIR_CVAR_ENABLE_GPU != 0,
                            .worker = worker,
                            .endpoint = endpoint,
                            .lock = MPIDI_UCXVMM_lock,
                            .unlock = MPIDI_UCXVMM_unlock,
                            .poll = poll_once,
                            .revoke_freed = revoke_freed,
                            .find_window = MPIDI_UCXVMM_find_window,
                            .define_type = MPIDI_UCXVMM_define_type,
                            .reduce = MPIDI_UCXVMM_reduce_numbers};
    error = MPIDI_UCXVMM_check(ucxvmm_start(UCXVMM_NETMOD_REVISION, &job));
    error = error ? error : MPIDI_UCXVMM_am_init();
    return error ? error : MPIDI_UCXVMM_coll_init();
}

/* Checks that the ranks fit together, and finds whether any of them may be given GPU memory. Stock
 * one-sided code progresses workers by itself, so every vci must be ready before anyone goes on.
 */
static int agree(MPIR_Comm* comm, bool* any_gpu) {
    int error = MPI_SUCCESS;
    for (int vci = 0; vci < MPIDI_UCX_global.num_vcis && !error; ++vci) {
        MPIDI_UCXVMM_lock(vci);
        error = MPIDI_UCXVMM_check(ucxvmm_progress(vci));
        MPIDI_UCXVMM_unlock(vci);
    }
    const int wire = ucxvmm_wire_version();
    int most[] = {*any_gpu || (MPIR_CVAR_ENABLE_GPU && ucxvmm_driver_present()), wire, -wire};
    error = error ? error
                  : MPIR_Allreduce_allcomm_auto(MPI_IN_PLACE, most, 3, MPIDI_UCXVMM_INT, MPI_MAX,
                                                comm, 0);
    if (!error && most[1] != -most[2]) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT,
                                  "the ranks speak different versions of ucxvmm's protocol; run "
                                  "all of them with one installation");
    }
    *any_gpu = most[0] != 0;
    return error;
}

/* A job on machines without a driver keeps all of MPICH's own algorithms. */
static int agree_on_world(void) {
    const int error = agree(MPIR_Process.comm_world, &MPIDI_UCXVMM_job_has_gpus);
    MPIDI_UCXVMM_world_agrees = !error;
    return error;
}

#if MPIDI_UCXVMM_CONNECTS_BY_COMM

MPIDI_UCXVMM_HOOK(MPIDI_UCX_comm_addr_exchange);

static int gather_addresses(MPIR_Comm* comm, const int* members, char* addresses) {
    char* own = addresses + (size_t)comm->local_size * MPID_MAX_BC_SIZE;
    MPIR_Assert(MPIDI_UCX_global.ctx[0].addrname_len <= MPID_MAX_BC_SIZE);
    MPIR_Memcpy(own, MPIDI_UCX_global.ctx[0].if_address, MPIDI_UCX_global.ctx[0].addrname_len);
    if (comm->local_size == 1) {
        MPIR_Memcpy(addresses, own, MPID_MAX_BC_SIZE);
        return MPI_SUCCESS;
    }
    return MPIR_CVAR_PMI_DISABLE_GROUP
               ? MPIR_pmi_allgather(own, MPID_MAX_BC_SIZE, addresses, MPID_MAX_BC_SIZE,
                                    MPIR_PMI_DOMAIN_ALL)
               : MPIR_pmi_allgather_group("ucxvmm", own, MPID_MAX_BC_SIZE, addresses,
                                          MPID_MAX_BC_SIZE, (int*)members, comm->local_size,
                                          comm->stringtag);
}

static int connect_to(int world_rank, const char* address) {
    ucp_ep_h* slot = &MPIDI_UCX_AV_TO_EP(MPIDI_UCXVMM_ADDRESS_OF(world_rank), 0, 0);
    if (*slot) { /* from an earlier communicator */
        return MPI_SUCCESS;
    }
    const ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                        .address = (const ucp_address_t*)address};
    const ucs_status_t status = ucp_ep_create(worker(0), &parameters, slot);
    if (status != UCS_OK) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT, ucs_status_string(status));
    }
    MPIDIU_upidhash_add(address, MPID_MAX_BC_SIZE, (MPIR_Lpid)world_rank);
    return MPI_SUCCESS;
}

/* The stock netmod asks the launcher only for one rank of each node, and needs a shared-memory
 * module to reach the others. Stock builds get round that by making each rank a node. */
int __wrap_MPIDI_UCX_comm_addr_exchange(MPIR_Comm* comm) {
    const size_t ranks = (size_t)comm->local_size;
    int* members = MPL_calloc(ranks, sizeof(*members), MPL_MEM_ADDRESS);
    char* addresses = MPL_calloc(ranks + 1, MPID_MAX_BC_SIZE, MPL_MEM_ADDRESS);
    int error = members && addresses ? MPI_SUCCESS
                                     : MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY,
                                                          "out of memory for the ranks' addresses");
    for (size_t rank = 0; rank < ranks && !error; ++rank) {
        members[rank] = MPIDI_UCXVMM_world_rank(comm, (int)rank);
    }
    error = error ? error : gather_addresses(comm, members, addresses);
    MPIDI_UCXVMM_lock(0); /* another thread may be using an earlier communicator */
    for (size_t rank = 0; rank < ranks && !error; ++rank) {
        error = connect_to(members[rank], addresses + rank * MPID_MAX_BC_SIZE);
    }
    MPIDI_UCXVMM_unlock(0);
    MPL_free(members);
    MPL_free(addresses);
    return error;
}

int MPIDI_UCXVMM_comm_set_vcis(MPIR_Comm* comm, int implicit, int reserved,
                               MPIDI_num_vci_t* of_each_rank) {
    const int error = MPIDI_UCX_comm_set_vcis(comm, implicit, reserved, of_each_rank);
    return error ? error : agree_on_world();
}

/* Without MPI_COMM_WORLD the ranks never all meet, so each assumes that there are GPUs. */
int MPIDI_UCXVMM_comm_made(MPIR_Comm* comm) {
    const int error = MPIDI_UCX_mpi_comm_commit_post_hook(comm);
    if (error || MPIR_Process.comm_world || !(comm->attr & MPIR_COMM_ATTR__BOOTSTRAP)) {
        return error;
    }
    MPIDI_UCXVMM_job_has_gpus = true;
    return agree(comm, &MPIDI_UCXVMM_job_has_gpus);
}

#else

int MPIDI_UCXVMM_post_init(void) {
    const int error = MPIDI_UCX_post_init();
    return error ? error : agree_on_world();
}

#endif
