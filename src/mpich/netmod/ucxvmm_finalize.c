/* Shutdown. The launcher's barrier makes no progress, but a rank that waits in it may still be
 * needed: to finish a send whose request was freed, or to acknowledge a peer's closing of a TCP
 * connection. So here the barrier runs on a thread while this one goes on serving. */
#include "ucxvmm_streams.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

MPIDI_UCXVMM_HOOK(MPIR_pmi_barrier);
MPIDI_UCXVMM_HOOK(ucp_worker_destroy);

struct barrier {
    int error;
    atomic_bool over;
};

static bool closing;

static void* wait_for_all(void* argument) {
    struct barrier* barrier = argument;
    barrier->error = __real_MPIR_pmi_barrier();
    barrier->over = true;
    return NULL;
}

static int barrier_while(void (*serve)(void)) {
    struct barrier barrier = {MPI_SUCCESS, false};
    pthread_t thread = 0;
    if (pthread_create(&thread, NULL, wait_for_all, &barrier) != 0) {
        return __real_MPIR_pmi_barrier();
    }
    do {
        serve();
        sched_yield();
    } while (!barrier.over);
    pthread_join(thread, NULL);
    return barrier.error;
}

static void serve_transfers(void) {
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_check(ucxvmm_quiesce()));
    for (int vci = 0; vci < MPIDI_UCX_global.num_vcis; ++vci) {
        MPIDI_UCXVMM_lock(vci);
        MPIDI_UCXVMM_run_deferred(vci);
        MPIDI_UCXVMM_unlock(vci);
    }
}

static void serve_connections(void) {
    for (int vci = 0; vci < MPIDI_UCX_global.num_vcis; ++vci) {
        ucp_worker_progress(MPIDI_UCX_global.ctx[vci].worker);
    }
}

int __wrap_MPIR_pmi_barrier(void) {
    return closing ? barrier_while(serve_connections) : __real_MPIR_pmi_barrier();
}

/* A peer that has yet to disconnect would find its TCP connection broken, and fail. */
void __wrap_ucp_worker_destroy(ucp_worker_h worker) {
    if (closing && !MPIR_CVAR_NO_COLLECTIVE_FINALIZE) {
        MPIDI_UCXVMM_abort_on(barrier_while(serve_connections));
    }
    closing = false;
    __real_ucp_worker_destroy(worker);
}

int MPIDI_UCXVMM_finalize(void) {
    int error = MPI_SUCCESS;
    /* A send and a receive whose requests were both freed may match as late as the first barrier.
     */
    for (int round = 0; round < 2 && !error; ++round) {
        serve_transfers();
        if (!MPIR_CVAR_NO_COLLECTIVE_FINALIZE) {
            error = barrier_while(serve_transfers);
        }
    }
    ucxvmm_streams_halt();
    ucxvmm_deregister_windows();
    MPIDI_UCXVMM_coll_finalize();
    closing = MPIDI_UCXVMM_peers_may_leave = true;
    MPIDI_UCXVMM_world_agrees = false;
    const int stock_error = MPIDI_UCX_mpi_finalize_hook();
    closing = false;
    for (int vci = 0; vci < MPIDI_CH4_MAX_VCIS; ++vci) {
        MPIDI_UCX_global.ctx[vci].worker = NULL; /* for a later session */
    }
    if (!error) { /* otherwise it may still hold handles of the UCP context, which is gone */
        ucxvmm_stop();
    }
    return error ? error : stock_error;
}
