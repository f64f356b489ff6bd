/* Shared by the files that take over collectives. */
#ifndef UCXVMM_COLL_H_INCLUDED
#define UCXVMM_COLL_H_INCLUDED

#include "ucxvmm_impl.h"

/* The arguments in which the three forms of a collective differ. */
struct call {
    enum { BLOCKING, NONBLOCKING, PERSISTENT } form;
    MPIR_Comm* comm;
    MPIDI_UCXVMM_failure* failure; /* of a blocking one */
    MPIR_Info* info;
    MPIR_Request** request;
};

/* A collective of ours, as the first member of whatever it needs. */
struct task {
    void (*begin)(struct task* task); /* once, or at each MPI_Start */
    /* Returns true when it is over, which it always is if it may wait. */
    bool (*advance)(struct task* task, bool may_wait);
    void (*destroy)(struct task* task);
    int error;

    MPIR_Request* request;
    bool persistent;
    struct task* prev;
    struct task* next;
};

/* Runs the task, starts it or makes it persistent. Destroys it in the end. */
int MPIDI_UCXVMM_run(struct task* task, struct call call);

/* Completes the setting up of a new persistent request, unless there was an error. */
int MPIDI_UCXVMM_ready(int error, MPIR_Request** persistent);

static inline int MPIDI_UCXVMM_failed_elsewhere(void) {
    return MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT, "the collective failed on another rank");
}

/* Where a collective's data lies. Each array replaces the single value before it. Without
 * displacements, blocks follow one another. */
struct blocks {
    const void* address;
    MPI_Aint count;
    MPI_Datatype type;
    const MPI_Aint* counts;
    const MPI_Aint* displacements; /* in extents; in bytes if there are `types` */
    const MPI_Datatype* types;
};

static inline MPI_Aint MPIDI_UCXVMM_block_count(const struct blocks* blocks, int index) {
    return blocks->counts ? blocks->counts[index] : blocks->count;
}

static inline MPI_Datatype MPIDI_UCXVMM_block_type(const struct blocks* blocks, int index) {
    return blocks->types ? blocks->types[index] : blocks->type;
}

static inline MPI_Aint MPIDI_UCXVMM_block_size(const struct blocks* blocks, int index) {
    return MPIDI_UCXVMM_size(MPIDI_UCXVMM_block_count(blocks, index),
                             MPIDI_UCXVMM_block_type(blocks, index));
}

/* The bytes in one block for each rank. */
static inline MPI_Aint MPIDI_UCXVMM_total_size(const struct blocks* blocks, int ranks) {
    if (!blocks->counts) {
        return ranks * MPIDI_UCXVMM_block_size(blocks, 0);
    }
    MPI_Aint total = 0;
    for (int rank = 0; rank < ranks; ++rank) {
        total += MPIDI_UCXVMM_block_size(blocks, rank);
    }
    return total;
}

struct collective {
    ucxvmm_pattern pattern;
    struct blocks input; /* its address may be MPI_IN_PLACE */
    struct blocks output;
    int root;
    MPI_Op op;
    MPI_Aint bytes; /* as in ucxvmm_collective */
};

/* Carries out the library's plan. */
int MPIDI_UCXVMM_run_plan(const struct collective* collective, struct call call);

/* All ranks of the call give the same answer. */
bool MPIDI_UCXVMM_may_plan(struct call call);

static inline int MPIDI_UCXVMM_no_memory_for_collective(void) {
    return MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a collective");
}

/* A user who names one of MPICH's algorithms gets it. */
#define MPIDI_UCXVMM_UNCHOSEN(NAME)                                                   \
    (MPIR_CVAR_##NAME##_INTRA_ALGORITHM == MPIR_CVAR_##NAME##_INTRA_ALGORITHM_auto && \
     MPIR_CVAR_I##NAME##_INTRA_ALGORITHM == MPIR_CVAR_I##NAME##_INTRA_ALGORITHM_auto)

/* Calls MPICH's own collective in the form of `call`. */
#define MPIDI_UCXVMM_STOCK(Name, name, call, ...)                                                \
    ((call).form == BLOCKING ? __real_MPIR_##Name(__VA_ARGS__, (call).comm,                      \
                                                  MPIDI_UCXVMM_FAILURE_ARGUMENT((call).failure)) \
     : (call).form == NONBLOCKING                                                                \
         ? __real_MPIR_I##name(__VA_ARGS__, (call).comm, (call).request)                         \
         : MPIDI_UCXVMM_ready(                                                                   \
               __real_MPIR_##Name##_init(__VA_ARGS__, (call).comm, (call).info, (call).request), \
               (call).request))

#define MPIDI_UCXVMM_HOOK_FORMS(Name, name) \
    MPIDI_UCXVMM_HOOK(MPIR_##Name);         \
    MPIDI_UCXVMM_HOOK(MPIR_I##name);        \
    MPIDI_UCXVMM_HOOK(MPIR_##Name##_init)

/* Defines the hooks of all three forms with the given parameters. Each returns `result`, which
 * may use those and `call`. */
#define MPIDI_UCXVMM_FORMS(Name, name, result, ...)                                            \
    int __wrap_MPIR_##Name(__VA_ARGS__, MPIR_Comm* comm,                                       \
                           MPIDI_UCXVMM_FAILURE_PARAMETER(failure)) {                          \
        const struct call call = {BLOCKING, comm, MPIDI_UCXVMM_FAILURE_POINTER(failure), NULL, \
                                  NULL};                                                       \
        return result;                                                                         \
    }                                                                                          \
    int __wrap_MPIR_I##name(__VA_ARGS__, MPIR_Comm* comm, MPIR_Request** request) {            \
        const struct call call = {NONBLOCKING, comm, NULL, NULL, request};                     \
        return result;                                                                         \
    }                                                                                          \
    int __wrap_MPIR_##Name##_init(__VA_ARGS__, MPIR_Comm* comm, MPIR_Info* info,               \
                                  MPIR_Request** request) {                                    \
        const struct call call = {PERSISTENT, comm, NULL, info, request};                      \
        return result;                                                                         \
    }

#endif
