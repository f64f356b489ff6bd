/* Allreduce, reduce and reduce-scatter. Long ones that a kernel can compute follow the library's
 * plan. For the rest, a rank with GPU buffers gives MPICH host copies, which costs one kernel each
 * way however many steps MPICH takes. */
#include "ucxvmm_coll.h"

MPIDI_UCXVMM_HOOK_FORMS(Allreduce, allreduce);
MPIDI_UCXVMM_HOOK_FORMS(Reduce, reduce);
MPIDI_UCXVMM_HOOK_FORMS(Reduce_scatter, reduce_scatter);
MPIDI_UCXVMM_HOOK_FORMS(Reduce_scatter_block, reduce_scatter_block);

static int stock_by_pattern(const struct collective* what, const void* in, void* out,
                            struct call call) {
    const struct blocks* data = &what->output;
    if (what->pattern == UCXVMM_ALLREDUCE) {
        return MPIDI_UCXVMM_STOCK(Allreduce, allreduce, call, in, out, data->count, data->type,
                                  what->op);
    }
    if (what->pattern == UCXVMM_REDUCE) {
        return MPIDI_UCXVMM_STOCK(Reduce, reduce, call, in, out, data->count, data->type, what->op,
                                  what->root);
    }
    return data->counts ? MPIDI_UCXVMM_STOCK(Reduce_scatter, reduce_scatter, call, in, out,
                                             data->counts, data->type, what->op)
                        : MPIDI_UCXVMM_STOCK(Reduce_scatter_block, reduce_scatter_block, call, in,
                                             out, data->count, data->type, what->op);
}

/* MPICH learns that another rank has failed, but would return that rank's garbage as a result. */
static int stock(const struct collective* what, const void* in, void* out, struct call call) {
    const int error = stock_by_pattern(what, in, out, call);
    return !error && call.form == BLOCKING && MPIDI_UCXVMM_HAS_FAILED(*call.failure)
               ? MPIDI_UCXVMM_failed_elsewhere()
               : error;
}

struct staged {
    struct task task;
    struct collective what; /* its counts last only as long as the call */
    struct call call;
    MPIDI_UCXVMM_twin input;
    MPIDI_UCXVMM_twin output;
    MPI_Aint results;
    MPIR_Request* inner;
    bool under_way;
};

static int call_stock(struct staged* self) {
    struct call call = self->call;
    call.request = &self->inner;
    return stock(&self->what, self->input.host, self->output.host, call);
}

static void flag_later_sends(MPIR_Request* steps) {
#if MPIDI_UCXVMM_SPREADS_FAILURE
    steps->u.nbc.errflag = MPIR_ERR_OTHER;
#endif
    (void)steps;
}

/* If the input cannot be read, the other ranks must neither wait for ever nor get a result. */
static void begin(struct task* task) {
    struct staged* self = (struct staged*)task;
    const int unread =
        MPIDI_UCXVMM_twin_fetch(self->input.address == MPI_IN_PLACE ? &self->output : &self->input);
    if (!MPIDI_UCXVMM_SPREADS_FAILURE) {
        MPIDI_UCXVMM_abort_on(unread);
    }
    MPIDI_UCXVMM_flag_sends = unread != MPI_SUCCESS;
    const bool persistent = self->call.form == PERSISTENT;
    if (unread && self->call.form == BLOCKING) {
        *self->call.failure = MPIR_ERR_OTHER;
    }
    const int error = persistent ? MPIR_Persist_coll_start(self->inner) : call_stock(self);
    MPIDI_UCXVMM_flag_sends = false;
    self->under_way = !error && self->inner;
    if (unread && self->under_way) {
        flag_later_sends(persistent ? self->inner->u.persist_coll.real_request : self->inner);
    }
    task->error = unread ? unread : error;
}

static bool advance(struct task* task, bool may_wait) {
    (void)may_wait; /* a blocking call is over already */
    struct staged* self = (struct staged*)task;
    if (self->under_way) {
        if (!MPIR_Request_is_complete(self->inner)) {
            return false;
        }
        const int error = MPIR_Request_completion_processing(self->inner, MPI_STATUS_IGNORE);
        task->error = task->error ? task->error : error;
    }
    if (!task->error) {
        task->error = MPIDI_UCXVMM_twin_store(&self->output, self->results);
    }
    return true;
}

static void release(struct staged* self) {
    if (!MPIDI_UCXVMM_REQUESTS_CLEAN_UP && self->inner && self->call.form == PERSISTENT) {
        MPIR_Persist_coll_free_cb(self->inner);
    }
    if (self->inner) {
        MPIR_Request_free(self->inner);
    }
    MPL_free(self->input.allocation);
    MPL_free(self->output.allocation);
}

static void destroy(struct task* task) {
    struct staged* self = (struct staged*)task;
    release(self);
    MPIR_Datatype_release_if_not_builtin(self->output.type);
    MPL_free(self);
}

static int run_staged(struct staged* draft) {
    int error = draft->call.form == PERSISTENT ? call_stock(draft) : MPI_SUCCESS;
    struct staged* self = error ? NULL : MPL_malloc(sizeof(*self), MPL_MEM_COLL);
    if (!self) {
        release(draft);
        return error ? error : MPIDI_UCXVMM_no_memory_for_collective();
    }
    *self = *draft;
    MPIR_Datatype_add_ref_if_not_builtin(self->output.type);
    return MPIDI_UCXVMM_run(&self->task, self->call);
}

static int through_host(const struct collective* what, struct call call) {
    const struct blocks* data = &what->output;
    const int rank = call.comm->rank;
    const MPI_Aint all = what->bytes / MPIDI_UCXVMM_size(1, data->type);
    MPI_Aint results = data->counts ? data->counts[rank] : data->count;
    if (what->pattern == UCXVMM_REDUCE && rank != what->root) {
        results = 0;
    }
    const bool in_place = what->input.address == MPI_IN_PLACE;
    struct staged draft = {
        .task = {.begin = begin, .advance = advance, .destroy = destroy},
        .what = *what,
        .call = call,
        .input = {what->input.address, in_place ? 0 : all, data->type, NULL, NULL},
        .output = {data->address, in_place ? all : results, data->type, NULL, NULL},
        .results = results};
    /* Without them this rank cannot take part at all, and the others would wait for ever. */
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_twin_make(&draft.input));
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_twin_make(&draft.output));
    return draft.input.allocation || draft.output.allocation
               ? run_staged(&draft)
               : stock(what, draft.input.host, draft.output.host, call);
}

static int reduce(ucxvmm_pattern pattern, bool unchosen, const void* in, struct blocks out,
                  MPI_Op op, int root, struct call call) {
    struct collective what = {pattern, out, out, root, op, 0};
    what.input.address = in;
    const int ranks = call.comm->local_size;
    if (MPIDI_UCXVMM_may_plan(call) && ranks > 1) {
        what.bytes = MPIDI_UCXVMM_total_size(&out, pattern == UCXVMM_REDUCE_SCATTER ? ranks : 1);
    }
    ucxvmm_arithmetic how;
    if (unchosen && ucxvmm_plan_pays(pattern, ranks, what.bytes) &&
        MPIDI_UCXVMM_arithmetic(op, out.type, &how)) {
        return MPIDI_UCXVMM_run_plan(&what, call);
    }
    return what.bytes > 0 && MPIDI_UCXVMM_gpu_in_use() ? through_host(&what, call)
                                                       : stock(&what, in, (void*)out.address, call);
}

static struct blocks numbers(const void* address, MPI_Aint count, const MPI_Aint* counts,
                             MPI_Datatype type) {
    return (struct blocks){.address = address, .count = count, .type = type, .counts = counts};
}

MPIDI_UCXVMM_FORMS(Allreduce, allreduce,
                   reduce(UCXVMM_ALLREDUCE, MPIDI_UCXVMM_UNCHOSEN(ALLREDUCE), in,
                          numbers(out, count, NULL, type), op, 0, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Reduce, reduce,
                   reduce(UCXVMM_REDUCE, MPIDI_UCXVMM_UNCHOSEN(REDUCE), in,
                          numbers(out, count, NULL, type), op, root, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op,
                   int root)

MPIDI_UCXVMM_FORMS(Reduce_scatter, reduce_scatter,
                   reduce(UCXVMM_REDUCE_SCATTER, MPIDI_UCXVMM_UNCHOSEN(REDUCE_SCATTER), in,
                          numbers(out, 0, counts, type), op, 0, call),
                   const void* in, void* out, const MPI_Aint* counts, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Reduce_scatter_block, reduce_scatter_block,
                   reduce(UCXVMM_REDUCE_SCATTER, MPIDI_UCXVMM_UNCHOSEN(REDUCE_SCATTER_BLOCK), in,
                          numbers(out, count, NULL, type), op, 0, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)
