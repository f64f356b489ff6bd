/* Progress: the library's on every poll, and on some of them what MPICH would neglect. */
#include "ucxvmm_impl.h"

#include <poll.h>

enum { POLLS_PER_COLLECTIVES = 64, POLLS_PER_LAUNCHER = 1 << 16 };

_Thread_local int MPIDI_UCXVMM_served_vci;

/* Where MPICH waits on a window it polls only the vci, and a peer may be waiting for a nonblocking
 * collective first. Those of a file it advances in no other call than their own tests. */
static void serve_collectives(int vci) {
    int made_progress = 0;
    MPIDI_UCXVMM_unlock(vci);
    MPIDI_UCXVMM_served_vci = vci;
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_RUN_HOOKS(&made_progress));
    MPIDI_UCXVMM_served_vci = 0;
#ifdef HAVE_ROMIO
    MPIDI_UCXVMM_serve_file_collectives();
#endif
    MPIDI_UCXVMM_lock(vci);
}

/* When a rank aborts, mpiexec may kill its proxy before that has killed the other ranks. They would
 * wait for ever, and keep their GPUs. */
static void end_if_abandoned(void) {
    const char* number = getenv("PMI_FD");
    struct pollfd launcher = {.fd = number ? (int)strtol(number, NULL, 10) : -1};
    if (poll(&launcher, 1, 0) == 1 && (launcher.revents & POLLHUP) != 0) {
        MPL_error_printf("ucxvmm: rank %d ends, since its launcher has gone\n", MPIR_Process.rank);
        _Exit(1);
    }
}

int MPIDI_UCXVMM_progress(int vci, int* made_progress ATTRIBUTE((unused))) {
    static struct { _Alignas(MPL_CACHELINE_SIZE) unsigned polls; } counts[MPIDI_CH4_MAX_VCIS];
    if (vci < 0 || vci >= MPIDI_UCX_global.num_vcis) {
        return MPI_SUCCESS;
    }
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_check(ucxvmm_progress(vci)));
    MPIDI_UCXVMM_run_deferred(vci);
    const unsigned polls = ++counts[vci].polls;
    if (polls % POLLS_PER_COLLECTIVES == 0) {
        serve_collectives(vci);
        if (polls % POLLS_PER_LAUNCHER == 0) {
            end_if_abandoned();
        }
    }
    return MPI_SUCCESS;
}
