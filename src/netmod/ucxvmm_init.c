/* Start-up, errors, and MPICH's questions about GPUs. */
#include "ucxvmm_impl.h"

bool MPIDI_UCXVMM_job_has_gpus;
bool MPIDI_UCXVMM_counting;
_Thread_local bool MPIDI_UCXVMM_next_is_gpu;

int MPIDI_UCXVMM_error_of_class(int error_class, const char* cause) {
    /* A format that is not in MPICH's catalogue of messages is printed as it stands. */
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "ucxvmm", 0, error_class,
                                "**fail", "%s", cause);
}

void MPIDI_UCXVMM_abort_on(int error) {
    if (error) {
        char cause[MPI_MAX_ERROR_STRING];
        MPIR_Err_get_string(error, cause, sizeof(cause), NULL);
        MPID_Abort(NULL, error, 1, cause);
    }
}

int MPIDI_UCXVMM_error(ucxvmm_code code, const char* cause) {
    int error_class = MPI_ERR_OTHER;
    switch (code) {
        case UCXVMM_ERR_ARGUMENT:
            error_class = MPI_ERR_ARG;
            break;
        case UCXVMM_ERR_BUFFER:
            error_class = MPI_ERR_BUFFER;
            break;
        case UCXVMM_ERR_TYPE:
            error_class = MPI_ERR_TYPE;
            break;
        case UCXVMM_ERR_TRUNCATED:
            error_class = MPI_ERR_TRUNCATE;
            break;
        case UCXVMM_ERR_MEMORY:
            error_class = MPI_ERR_NO_MEM;
            break;
        default:
            break;
    }
    return MPIDI_UCXVMM_error_of_class(error_class, cause ? cause : ucxvmm_last_error());
}

int MPIDI_UCXVMM_query_support(MPL_gpu_type_t* type) {
    *type = ucxvmm_gpu_present() ? MPL_GPU_TYPE_CUDA : MPL_GPU_TYPE_NONE;
    return MPL_SUCCESS;
}

/* Everything else that asks has been through a hook, and so has only host memory left. The address
 * could mislead it: with a displacement in the type, it need not lie in the same allocation. */
int MPIDI_UCXVMM_query_pointer(const void* address, MPL_pointer_attr_t* attributes) {
    (void)address;
    const bool on_gpu = MPIDI_UCXVMM_next_is_gpu;
    MPIDI_UCXVMM_next_is_gpu = false;
    attributes->device = on_gpu ? 0 : -1;
    attributes->type = on_gpu ? MPL_GPU_POINTER_DEV : MPL_GPU_POINTER_UNREGISTERED_HOST;
    return MPL_SUCCESS;
}

/* The stock netmod makes its UCP context from what this returns. */
MPIDI_UCXVMM_HOOK(ucp_config_read);

ucs_status_t __wrap_ucp_config_read(const char* prefix, const char* file, ucp_config_t** config) {
    const ucs_status_t status = __real_ucp_config_read(prefix, file, config);
    if (status == UCS_OK) {
        ucxvmm_configure_ucx(*config); /* it fails only on a bad setting, which start-up reports */
    }
    return status;
}

static ucp_worker_h worker(int lane) {
    return MPIDI_UCX_global.ctx[lane].worker;
}

static ucp_ep_h endpoint(int lane, ucxvmm_peer peer) {
    return MPIDI_UCX_AV_TO_EP(&MPIDIU_get_av(0, peer.rank), lane, peer.lane);
}

int MPIDI_UCXVMM_init_local(int* tag_bits) {
    char byte = 0;
    MPIR_Typerep_copy(&byte, "", 1);
    if (!MPIDI_UCXVMM_hooks_seen) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_INTERNAL,
                                  "this MPICH was linked without ucxvmm's hooks; rebuild it as a "
                                  "shared library without link-time optimisation");
    }

    int error = MPIDI_UCX_init_local(tag_bits);
    if (error) {
        return error;
    }
    *tag_bits = MPL_MIN(*tag_bits, MPIDI_UCX_TAG_BITS - 1);
    const ucxvmm_job job = {.rank = MPIR_Process.rank,
                            .size = MPIR_Process.size,
                            .context = MPIDI_UCX_global.context,
                            .marker = UINT64_C(1) << *tag_bits,
                            .gpu_enabled = MPIR_CVAR_ENABLE_GPU != 0,
                            .worker = worker,
                            .endpoint = endpoint,
                            .complete = MPIDI_UCXVMM_complete,
                            .find_window = MPIDI_UCXVMM_find_window};
    error = MPIDI_UCXVMM_check(ucxvmm_start(UCXVMM_NETMOD_REVISION, &job));
    MPIDI_UCXVMM_counting = !error && ucxvmm_counting();
    return error;
}

/* A job on machines without a driver keeps all of MPICH's own algorithms. */
static int agree(void) {
    const int wire = ucxvmm_wire_version();
    int most[] = {MPIR_CVAR_ENABLE_GPU && ucxvmm_driver_present(), wire, -wire};
    MPIR_Errflag_t failure = MPIR_ERR_NONE;
    const int error = MPIR_Allreduce_allcomm_auto(MPI_IN_PLACE, most, 3, MPI_INT, MPI_MAX,
                                                  MPIR_Process.comm_world, &failure);
    if (!error && most[1] != -most[2]) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT,
                                  "the ranks speak different versions of ucxvmm's protocol; run "
                                  "all of them with one installation");
    }
    MPIDI_UCXVMM_job_has_gpus = most[0] != 0;
    return error;
}

/* Stock one-sided code progresses workers by itself, so every lane must be ready before that. */
int MPIDI_UCXVMM_post_init(void) {
    int error = MPIDI_UCX_post_init();
    for (int lane = 0; lane < MPIDI_UCX_global.num_vnis && !error; ++lane) {
        error = MPIDI_UCXVMM_check(ucxvmm_progress(lane));
    }
    error = error ? error : agree();
    return error ? error : MPIDI_UCXVMM_coll_init();
}
