#include "ucxvmm_trap.h"

#include <pthread.h>

MPIDI_UCXVMM_HOOK(MPIDU_Sched_progress);
__typeof__(MPIDU_Sched_progress) MPII_Genutil_progress_hook;
MPIDI_UCXVMM_HOOK(MPII_Genutil_progress_hook);

_Thread_local struct trap* MPIDI_UCXVMM_running;
_Thread_local int MPIDI_UCXVMM_within_schedulers;
atomic_bool MPIDI_UCXVMM_a_trap_has_failed;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct trap* traps;

/* Runs while MPICH advances its schedules. Nothing tells whose copy it is making, so all fail. */
static struct trap some_schedule;

void MPIDI_UCXVMM_trap_open(struct trap* trap) {
    trap->failure.code = UCXVMM_OK;
    pthread_mutex_lock(&mutex);
    DL_APPEND(traps, trap);
    pthread_mutex_unlock(&mutex);
}

void MPIDI_UCXVMM_trap_schedule(struct trap* trap, struct schedule schedule) {
    pthread_mutex_lock(&mutex);
    trap->schedule = schedule;
    pthread_mutex_unlock(&mutex);
}

int MPIDI_UCXVMM_trap_close(struct trap* trap) {
    pthread_mutex_lock(&mutex);
    DL_DELETE(traps, trap);
    pthread_mutex_unlock(&mutex);
    const ucxvmm_failure* failure = &trap->failure;
    return failure->code == UCXVMM_OK ? MPI_SUCCESS
                                      : MPIDI_UCXVMM_error(failure->code, failure->cause);
}

static bool covers(const struct trap* trap, uint64_t subject) {
    const int context = (int)(subject >> MPIDI_UCX_CONTEXT_ID_SHIFT);
    const int tag = MPIR_TAG_MASK_ERROR_BITS(MPIDI_UCX_get_tag(subject));
    const bool of_collective = MPIR_CONTEXT_READ_FIELD(SUFFIX, context) != 0;
    if (!of_collective || context >> MPIR_CONTEXT_PREFIX_SHIFT != trap->family) {
        return false;
    }
    if (tag < MPIR_FIRST_NBC_TAG) {
        return trap->blocking;
    }
    const int first = trap->schedule.first_tag;
    const int end = trap->schedule.end_tag;
    return first <= end ? first <= tag && tag < end : first <= tag || tag < end;
}

static bool is_running(const struct trap* trap, uint64_t subject) {
    (void)subject;
    const struct trap* running = MPIDI_UCXVMM_running;
    if (running == &some_schedule) {
        return trap->schedule.in_background;
    }
    const bool further_out =
        running && running->blocking && trap->blocking && trap->family == running->family;
    return trap == running || further_out;
}

static bool catch_in(__typeof__(covers)* concerned, uint64_t subject) {
    bool caught = false;
    struct trap* trap = NULL;
    pthread_mutex_lock(&mutex);
    DL_FOREACH(traps, trap) {
        if (concerned(trap, subject)) {
            caught = true;
            MPIDI_UCXVMM_a_trap_has_failed = true;
            if (trap->failure.code == UCXVMM_OK) {
                trap->failure = MPIDI_UCXVMM_last_failure;
            }
        }
    }
    pthread_mutex_unlock(&mutex);
    return caught;
}

bool MPIDI_UCXVMM_catch_here(void) {
    return catch_in(is_running, 0);
}

bool MPIDI_UCXVMM_catch_for(uint64_t subject) {
    return catch_in(covers, subject);
}

bool MPIDI_UCXVMM_has_failed(uint64_t subject) {
    bool failed = false;
    struct trap* trap = NULL;
    pthread_mutex_lock(&mutex);
    DL_FOREACH(traps, trap) {
        if (trap->failure.code != UCXVMM_OK && covers(trap, subject)) {
            failed = true;
            MPIDI_UCXVMM_last_failure = trap->failure;
            MPIDI_UCXVMM_last_failure.code = UCXVMM_ERR_TRANSPORT; /* the fault is not the peer's */
        }
    }
    pthread_mutex_unlock(&mutex);
    return failed;
}

#define SCHEDULER(name)                                               \
    int __wrap_##name(MPIDI_UCXVMM_HOOK_PARAMETERS) {                 \
        struct trap* outer = MPIDI_UCXVMM_running;                    \
        MPIDI_UCXVMM_running = &some_schedule;                        \
        ++MPIDI_UCXVMM_within_schedulers;                             \
        const int error = __real_##name(MPIDI_UCXVMM_HOOK_ARGUMENTS); \
        --MPIDI_UCXVMM_within_schedulers;                             \
        MPIDI_UCXVMM_running = outer;                                 \
        return error;                                                 \
    }

SCHEDULER(MPIDU_Sched_progress)
SCHEDULER(MPII_Genutil_progress_hook)
