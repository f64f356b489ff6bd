/* Allreduce, reduce, reduce-scatter and scans. Those that a kernel can compute are the library's,
 * if they are long or it has a short way. For the rest, a rank with GPU buffers gives MPICH host
 * copies, which costs one kernel each way however many steps MPICH takes. */
#include "ucxvmm_streams.h"

MPIDI_UCXVMM_HOOK_FORMS(Allreduce, allreduce);
MPIDI_UCXVMM_HOOK_FORMS(Reduce, reduce);
MPIDI_UCXVMM_HOOK_FORMS(Reduce_scatter, reduce_scatter);
MPIDI_UCXVMM_HOOK_FORMS(Reduce_scatter_block, reduce_scatter_block);
MPIDI_UCXVMM_HOOK_FORMS(Scan, scan);
MPIDI_UCXVMM_HOOK_FORMS(Exscan, exscan);

static int stock(const struct collective* what, const void* in, void* out, struct call call) {
    const struct blocks* data = &what->output;
    if (what->pattern == UCXVMM_ALLREDUCE) {
        MPIDI_UCXVMM_RETURN_STOCK(Allreduce, allreduce, call, in, out, data->count, data->type,
                                  what->op);
    }
    if (what->pattern == UCXVMM_REDUCE) {
        MPIDI_UCXVMM_RETURN_STOCK(Reduce, reduce, call, in, out, data->count, data->type, what->op,
                                  what->root);
    }
    if (what->pattern == UCXVMM_SCAN) {
        MPIDI_UCXVMM_RETURN_STOCK(Scan, scan, call, in, out, data->count, data->type, what->op);
    }
    if (what->pattern == UCXVMM_EXSCAN) {
        MPIDI_UCXVMM_RETURN_STOCK(Exscan, exscan, call, in, out, data->count, data->type, what->op);
    }
    if (data->counts) {
        MPIDI_UCXVMM_RETURN_STOCK(Reduce_scatter, reduce_scatter, call, in, out, data->counts,
                                  data->type, what->op);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Reduce_scatter_block, reduce_scatter_block, call, in, out,
                              data->count, data->type, what->op);
}

static int through_host(const struct collective* what, struct call call) {
    const struct blocks* data = &what->output;
    const int rank = call.comm->rank;
    const MPI_Aint all = MPIDI_UCXVMM_count_in(what->bytes, data->type);
    MPI_Aint results = data->counts ? data->counts[rank] : data->count;
    if ((what->pattern == UCXVMM_REDUCE && rank != what->root) ||
        (what->pattern == UCXVMM_EXSCAN && rank == 0)) {
        results = 0;
    }
    const bool in_place = what->input.address == MPI_IN_PLACE;
    struct host_copies copies = {
        .input = {what->input.address, in_place ? 0 : all, data->type, NULL, NULL, 0},
        .output = {data->address, in_place ? all : results, data->type, NULL, NULL, 0},
        .results = results};
    /* Without them this rank cannot take part at all, and the others would wait for ever. */
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_host_copy_make(&copies.input));
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_host_copy_make(&copies.output));
    call.copies = copies.input.allocation || copies.output.allocation ? &copies : NULL;
    return stock(what, copies.input.host, copies.output.host, call);
}

/* MPICH's temporaries have no room for elements that lie before the first. */
static bool runs_backwards(const struct blocks* data, ucxvmm_pattern pattern) {
    MPI_Aint extent = 0;
    if (!HANDLE_IS_BUILTIN(data->type)) {
        MPIR_Datatype_get_extent_macro(data->type, extent);
    }
    return extent < 0 && (pattern == UCXVMM_REDUCE_SCATTER || data->count > 1);
}

static int reduce(ucxvmm_pattern pattern, bool unchosen, const void* in, struct blocks out,
                  MPI_Op op, int root, struct call call) {
    struct collective what = {
        .pattern = pattern, .input = out, .output = out, .root = root, .op = op};
    what.input.address = in;
    const int ranks = call.comm->local_size;
    if (runs_backwards(&out, pattern)) {
        return MPIDI_UCXVMM_error_of_class(
            MPI_ERR_TYPE, "a reduction takes only one element of a type of negative extent");
    }
    if (MPIDI_UCXVMM_may_plan(call) && ranks > 1) {
        what.bytes = MPIDI_UCXVMM_total_size(&out, pattern == UCXVMM_REDUCE_SCATTER ? ranks : 1);
    }
    if (unchosen && what.bytes > 0 && MPIDI_UCXVMM_arithmetic(op, out.type, &what.how)) {
        int error = MPI_SUCCESS;
        if (pattern == UCXVMM_ALLREDUCE && MPIDI_UCXVMM_allreduce_short(&what, call, &error)) {
            return error;
        }
        if (ucxvmm_schedule_pays(pattern, ranks, what.bytes)) {
            return MPIDI_UCXVMM_run_schedule(&what, NULL, call);
        }
    }
    /* The blocking collective that waits for such a one would ignore the error of its copies. */
    const bool awaited =
        call.form == NONBLOCKING && MPIDI_UCXVMM_running && MPIDI_UCXVMM_running->blocking;
    return what.bytes > 0 && MPIDI_UCXVMM_gpu_in_use() && !awaited
               ? through_host(&what, call)
               : stock(&what, in, (void*)out.address, call);
}

static int allreduce(const void* in, struct blocks out, MPI_Op op, struct call call) {
    const int error =
        reduce(UCXVMM_ALLREDUCE, MPIDI_UCXVMM_UNCHOSEN(ALLREDUCE), in, out, op, 0, call);
    return MPIDI_UCXVMM_queueable_allreduce(error, in, out, op, call);
}

MPIDI_UCXVMM_FORMS(Allreduce, allreduce,
                   return allreduce(in, MPIDI_UCXVMM_alike(out, count, type), op, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Reduce, reduce,
                   return reduce(UCXVMM_REDUCE, MPIDI_UCXVMM_UNCHOSEN(REDUCE), in,
                                 MPIDI_UCXVMM_alike(out, count, type), op, root, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op,
                   int root)

MPIDI_UCXVMM_FORMS(Reduce_scatter, reduce_scatter,
                   return reduce(UCXVMM_REDUCE_SCATTER, MPIDI_UCXVMM_UNCHOSEN(REDUCE_SCATTER), in,
                                 MPIDI_UCXVMM_varied(out, counts, NULL, type, NULL), op, 0, call),
                   const void* in, void* out, const MPI_Aint* counts, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Reduce_scatter_block, reduce_scatter_block,
                   return reduce(UCXVMM_REDUCE_SCATTER, MPIDI_UCXVMM_UNCHOSEN(REDUCE_SCATTER_BLOCK),
                                 in, MPIDI_UCXVMM_alike(out, count, type), op, 0, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Scan, scan,
                   return reduce(UCXVMM_SCAN, MPIDI_UCXVMM_UNCHOSEN(SCAN), in,
                                 MPIDI_UCXVMM_alike(out, count, type), op, 0, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)

MPIDI_UCXVMM_FORMS(Exscan, exscan,
                   return reduce(UCXVMM_EXSCAN, MPIDI_UCXVMM_UNCHOSEN(EXSCAN), in,
                                 MPIDI_UCXVMM_alike(out, count, type), op, 0, call),
                   const void* in, void* out, MPI_Aint count, MPI_Datatype type, MPI_Op op)
