#include "ucxvmm_watch.h"

#include <pthread.h>

MPIDI_UCXVMM_HOOK(MPIDU_Sched_progress);
__typeof__(MPIDU_Sched_progress) MPII_Genutil_progress_hook;
MPIDI_UCXVMM_HOOK(MPII_Genutil_progress_hook);

_Thread_local struct watch* MPIDI_UCXVMM_running;
atomic_bool MPIDI_UCXVMM_a_watch_has_failed;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct watch* watches;

/* Runs while MPICH advances its schedules. Nothing tells whose copy it is making, so all fail. */
static struct watch some_schedule;

void MPIDI_UCXVMM_watch_open(struct watch* watch) {
    watch->failure.code = UCXVMM_OK;
    pthread_mutex_lock(&mutex);
    DL_APPEND(watches, watch);
    pthread_mutex_unlock(&mutex);
}

void MPIDI_UCXVMM_watch_schedule(struct watch* watch, struct schedule schedule) {
    pthread_mutex_lock(&mutex);
    watch->schedule = schedule;
    pthread_mutex_unlock(&mutex);
}

int MPIDI_UCXVMM_watch_close(struct watch* watch) {
    pthread_mutex_lock(&mutex);
    DL_DELETE(watches, watch);
    pthread_mutex_unlock(&mutex);
    const ucxvmm_failure* failure = &watch->failure;
    return failure->code == UCXVMM_OK ? MPI_SUCCESS
                                      : MPIDI_UCXVMM_error(failure->code, failure->cause);
}

static bool covers(const struct watch* watch, uint64_t subject) {
    const int context = (int)(subject >> MPIDI_UCX_CONTEXT_ID_SHIFT);
    const int tag = MPIR_TAG_MASK_ERROR_BITS(MPIDI_UCX_get_tag(subject));
    const bool of_collective = MPIR_CONTEXT_READ_FIELD(SUFFIX, context) != 0;
    if (!of_collective || context >> MPIR_CONTEXT_PREFIX_SHIFT != watch->family) {
        return false;
    }
    if (tag < MPIR_FIRST_NBC_TAG) {
        return watch->blocking;
    }
    const int first = watch->schedule.first_tag;
    const int end = watch->schedule.end_tag;
    return first <= end ? first <= tag && tag < end : first <= tag || tag < end;
}

static bool is_running(const struct watch* watch, uint64_t subject) {
    (void)subject;
    const struct watch* running = MPIDI_UCXVMM_running;
    if (running == &some_schedule) {
        return watch->schedule.in_background;
    }
    const bool further_out =
        running && running->blocking && watch->blocking && watch->family == running->family;
    return watch == running || further_out;
}

static bool catch_in(__typeof__(covers)* concerned, uint64_t subject) {
    bool caught = false;
    struct watch* watch = NULL;
    pthread_mutex_lock(&mutex);
    DL_FOREACH(watches, watch) {
        if (concerned(watch, subject)) {
            caught = true;
            MPIDI_UCXVMM_a_watch_has_failed = true;
            if (watch->failure.code == UCXVMM_OK) {
                watch->failure = MPIDI_UCXVMM_last_failure;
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
    struct watch* watch = NULL;
    pthread_mutex_lock(&mutex);
    DL_FOREACH(watches, watch) {
        if (watch->failure.code != UCXVMM_OK && covers(watch, subject)) {
            failed = true;
            MPIDI_UCXVMM_last_failure = watch->failure;
            MPIDI_UCXVMM_last_failure.code = UCXVMM_ERR_TRANSPORT; /* the fault is not the peer's */
        }
    }
    pthread_mutex_unlock(&mutex);
    return failed;
}

#define SCHEDULER(name)                                               \
    int __wrap_##name(MPIDI_UCXVMM_HOOK_PARAMETERS) {                 \
        struct watch* outer = MPIDI_UCXVMM_running;                   \
        MPIDI_UCXVMM_running = &some_schedule;                        \
        const int error = __real_##name(MPIDI_UCXVMM_HOOK_ARGUMENTS); \
        MPIDI_UCXVMM_running = outer;                                 \
        return error;                                                 \
    }

SCHEDULER(MPIDU_Sched_progress)
SCHEDULER(MPII_Genutil_progress_hook)
