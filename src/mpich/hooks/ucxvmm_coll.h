/* Shared by the files that take over collectives. */
#ifndef UCXVMM_COLL_H_INCLUDED
#define UCXVMM_COLL_H_INCLUDED

#include "ucxvmm_trap.h"

/* The arguments in which the three forms of a collective differ. */
struct call {
    enum { BLOCKING, NONBLOCKING, PERSISTENT } form;
    MPIR_Comm* comm;
    MPIDI_UCXVMM_failure failure; /* of a blocking one */
    MPIR_Info* info;
    MPIR_Request** request;
    const struct host_copies* copies; /* if MPICH is given those of a reduction */
};

struct host_copies {
    MPIDI_UCXVMM_host_copy input;
    MPIDI_UCXVMM_host_copy output;
    MPI_Aint results;
};

/* An operation of ours, as the first member of whatever it needs. */
struct task {
    void (*begin)(struct task* task); /* once, or at each MPI_Start */
    /* Returns true when it is over, which it always is if it may wait. */
    bool (*advance)(struct task* task, bool may_wait);
    void (*destroy)(struct task* task);
    int error;

    MPIR_Request* request;
    bool persistent;
    int stream_vci; /* which has no lock, so only the thread that polls it may go on; or 0 */
    struct task* prev;
    struct task* next;
};

/* The vci of a rank of a stream communicator, and otherwise 0. */
int MPIDI_UCXVMM_stream_vci(MPIR_Comm* comm, int rank);

/* Runs the task, starts it or makes it persistent. Destroys it in the end. */
int MPIDI_UCXVMM_run(struct task* task, struct call call);

/* The error of a blocking collective. If MPICH has called it as part of another, that one's trap
 * takes the error. */
int MPIDI_UCXVMM_unless_nested(int error);

/* For a task's own requests. A wait also ends on the error of another transfer, with this one's
 * memory still in use. */
static inline bool MPIDI_UCXVMM_is_over(MPIR_Request* request, bool may_wait) {
    while (may_wait && !MPIR_Request_is_complete(request)) {
        MPID_Wait(request, MPI_STATUS_IGNORE);
    }
    return MPIR_Request_is_complete(request);
}

/* Completes the setting up of a new persistent request, unless there was an error. */
int MPIDI_UCXVMM_ready(int error, MPIR_Request** persistent);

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

static inline struct blocks MPIDI_UCXVMM_alike(const void* address, MPI_Aint count,
                                               MPI_Datatype type) {
    return (struct blocks){.address = address, .count = count, .type = type};
}

static inline struct blocks MPIDI_UCXVMM_varied(const void* address, const MPI_Aint* counts,
                                                const MPI_Aint* displacements, MPI_Datatype type,
                                                const MPI_Datatype* types) {
    return (struct blocks){address, 0, type, counts, displacements, types};
}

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

ucxvmm_buffer MPIDI_UCXVMM_block(const struct blocks* blocks, int index);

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
    ucxvmm_arithmetic how;
};

/* Its `sources` are for MPL_free(). The communicator must have a topology. */
ucxvmm_neighbours MPIDI_UCXVMM_neighbours(MPIR_Comm* comm);

/* By the library's schedule. The neighbours are null for the other patterns. */
int MPIDI_UCXVMM_run_schedule(const struct collective* collective,
                              const ucxvmm_neighbours* neighbours, struct call call);

/* Returns false, on all ranks, if the call is to be made in another way. */
bool MPIDI_UCXVMM_allreduce_short(const struct collective* collective, struct call call,
                                  int* error);

/* All ranks of the call give the same answer. */
bool MPIDI_UCXVMM_may_plan(struct call call);

/* For a few bytes, without which this rank cannot take part and the others would wait for ever. */
static inline _Noreturn void MPIDI_UCXVMM_abort_for_memory(void) {
    MPIDI_UCXVMM_abort(
        MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for an operation's steps"));
}

/* A user who names one of MPICH's algorithms gets it. */
#define MPIDI_UCXVMM_UNCHOSEN(NAME)                                                   \
    (MPIR_CVAR_##NAME##_INTRA_ALGORITHM == MPIR_CVAR_##NAME##_INTRA_ALGORITHM_auto && \
     MPIR_CVAR_I##NAME##_INTRA_ALGORITHM == MPIR_CVAR_I##NAME##_INTRA_ALGORITHM_auto)

/* One call of a collective that MPICH runs. */
struct stock_call {
    struct call call;
    struct stock* task; /* null if it is blocking or needs no trap */
    struct trap* trap;  /* null if it needs none; maybe that of a blocking call further out */
    struct trap* outer; /* the one that was running */
    struct trap own;    /* of a blocking call */
    struct schedule outer_schedule;
};

/* Before and after MPICH's function, which must be given `self->call`. */
void MPIDI_UCXVMM_enter(struct stock_call* self, struct call call);
int MPIDI_UCXVMM_leave(struct stock_call* self, int error);

/* Returns the result of MPICH's own collective, in the form of `call`. */
#define MPIDI_UCXVMM_RETURN_STOCK_WITH(flag, Name, name, how, ...)                                 \
    do {                                                                                           \
        struct stock_call stock;                                                                   \
        MPIDI_UCXVMM_enter(&stock, how);                                                           \
        return MPIDI_UCXVMM_leave(                                                                 \
            &stock, stock.call.form == BLOCKING                                                    \
                        ? __real_MPIR_##Name(__VA_ARGS__, stock.call.comm MPIDI_UCXVMM_LIST flag)  \
                    : stock.call.form == NONBLOCKING                                               \
                        ? __real_MPIR_I##name(__VA_ARGS__, stock.call.comm, stock.call.request)    \
                        : __real_MPIR_##Name##_init(__VA_ARGS__, stock.call.comm, stock.call.info, \
                                                    stock.call.request));                          \
    } while (0)

#define MPIDI_UCXVMM_RETURN_STOCK(...) \
    MPIDI_UCXVMM_RETURN_STOCK_WITH((, stock.call.failure), __VA_ARGS__)

/* Defines the hooks of all three forms with the given parameters. Each runs `body`, which may use
 * those and `call`. */
#define MPIDI_UCXVMM_FORMS_WITH(flag, flag_value, Name, name, body, ...)                    \
    int __wrap_MPIR_##Name(__VA_ARGS__, MPIR_Comm* comm MPIDI_UCXVMM_LIST flag) {           \
        const struct call call = {.form = BLOCKING, .comm = comm, .failure = (flag_value)}; \
        body;                                                                               \
    }                                                                                       \
    int __wrap_MPIR_I##name(__VA_ARGS__, MPIR_Comm* comm, MPIR_Request** request) {         \
        const struct call call = {.form = NONBLOCKING, .comm = comm, .request = request};   \
        body;                                                                               \
    }                                                                                       \
    int __wrap_MPIR_##Name##_init(__VA_ARGS__, MPIR_Comm* comm, MPIR_Info* info,            \
                                  MPIR_Request** request) {                                 \
        const struct call call = {                                                          \
            .form = PERSISTENT, .comm = comm, .info = info, .request = request};            \
        body;                                                                               \
    }

#define MPIDI_UCXVMM_HOOK_FORMS(Name, name) \
    MPIDI_UCXVMM_HOOK(MPIR_##Name);         \
    MPIDI_UCXVMM_HOOK(MPIR_I##name);        \
    MPIDI_UCXVMM_HOOK(MPIR_##Name##_init)

#define MPIDI_UCXVMM_FORMS(...) \
    MPIDI_UCXVMM_FORMS_WITH((, MPIDI_UCXVMM_failure failure), failure, __VA_ARGS__)

#endif
