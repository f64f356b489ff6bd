/* The stock netmod's endpoints have no error handler. UCX then drops a broken connection without a
 * word, and a rank that waits for its peer waits for ever. */
#include "ucxvmm_impl.h"

bool MPIDI_UCXVMM_peers_may_leave;

static void on_broken(void* argument, ucp_ep_h endpoint, ucs_status_t status) {
    (void)argument;
    (void)endpoint;
    if (!MPIDI_UCXVMM_peers_may_leave && !MPIR_CVAR_NO_COLLECTIVE_FINALIZE) {
        MPL_error_printf("ucxvmm: rank %d ends, since its connection to a peer has failed: %s\n",
                         MPIR_Process.rank, ucs_status_string(status));
        _Exit(1);
    }
}

MPIDI_UCXVMM_HOOK(ucp_ep_create);

/* Those made later lead to other jobs, which may end when they like. */
ucs_status_t __wrap_ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* given,
                                  ucp_ep_h* endpoint) {
    ucp_ep_params_t parameters = *given;
    if (!MPIDI_UCXVMM_world_agrees && MPIDI_global.avt_mgr.n_avts <= 1) {
        parameters.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
        parameters.err_handler = (ucp_err_handler_t){on_broken, NULL};
    }
    return __real_ucp_ep_create(worker, &parameters, endpoint);
}
