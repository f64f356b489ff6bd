/* The collectives that can be queued on a CUDA stream. */
#include "ucxvmm_streams.h"

MPIDI_UCXVMM_HOOK(MPIR_Allreduce_enqueue_impl);

static bool is_queueable(int error, struct call call) {
    return !error && call.form == PERSISTENT && MPIDI_UCXVMM_is_on_streams(call.comm);
}

/* A grid's rank sends in the negative direction first, which arrives from the positive one. */
int MPIDI_UCXVMM_queueable_exchange(int error, ucxvmm_pattern pattern, struct blocks input,
                                    struct blocks output, struct call call) {
    if (!is_queueable(error, call)) {
        return error;
    }
    const int ranks = call.comm->local_size;
    const ucxvmm_neighbours edges = pattern == UCXVMM_ALLTOALL
                                        ? (ucxvmm_neighbours){NULL, ranks, NULL, ranks, false}
                                        : MPIDI_UCXVMM_neighbours(call.comm);
    const int sends = edges.destination_count;
    const int receives = edges.source_count;
    ucxvmm_message* messages =
        MPL_malloc(((size_t)sends + (size_t)receives + 1) * sizeof(*messages), MPL_MEM_COLL);
    if (!messages) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    const struct blocks* from = input.address == MPI_IN_PLACE ? &output : &input;
    int count = 0;
    for (int edge = 0; edge < sends; ++edge) {
        const int rank = edges.destinations ? edges.destinations[edge] : edge;
        messages[count] = MPIDI_UCXVMM_message(
            MPIDI_UCXVMM_block(from, pattern == UCXVMM_ALLGATHER ? 0 : edge), rank, 0, true);
        count += rank != MPI_PROC_NULL;
    }
    for (int turn = 0; turn < receives; ++turn) {
        const int edge = edges.grid ? turn ^ 1 : turn;
        const int rank = edges.sources ? edges.sources[edge] : edge;
        messages[count] = MPIDI_UCXVMM_message(MPIDI_UCXVMM_block(&output, edge), rank, 0, false);
        count += rank != MPI_PROC_NULL;
    }
    ucxvmm_stream_define_exchange(call.comm->handle, (*call.request)->handle, messages, count);
    MPL_free(messages);
    MPL_free((void*)edges.sources);
    return MPI_SUCCESS;
}

struct allreduce {
    ucxvmm_buffer input;
    ucxvmm_buffer output;
    ucxvmm_reduction reduction;
};

/* The kernel takes only numbers that lie side by side. */
static struct allreduce describe(const void* in, struct blocks output, MPI_Op op) {
    struct allreduce self = {
        MPIDI_UCXVMM_describe(in == MPI_IN_PLACE ? output.address : in, output.count, output.type),
        MPIDI_UCXVMM_describe(output.address, output.count, output.type),
        {.op = op, .type = output.type}};
    const ucxvmm_element element = self.output.element;
    if (element.key != 0 || element.size != element.extent || output.count == 0 ||
        !MPIDI_UCXVMM_arithmetic(op, output.type, &self.reduction.how)) {
        self.reduction.how.size = 0;
    }
    return self;
}

int MPIDI_UCXVMM_queueable_allreduce(int error, const void* in, struct blocks output, MPI_Op op,
                                     struct call call) {
    if (is_queueable(error, call)) {
        const struct allreduce self = describe(in, output, op);
        ucxvmm_stream_define_allreduce(call.comm->handle, (*call.request)->handle, &self.input,
                                       &self.output, &self.reduction);
    }
    return error;
}

int __wrap_MPIR_Allreduce_enqueue_impl(const void* in, void* out, MPI_Aint count, MPI_Datatype type,
                                       MPI_Op op, MPIR_Comm* comm) {
    const struct allreduce self = describe(in, MPIDI_UCXVMM_alike(out, count, type), op);
    return MPIDI_UCXVMM_check(
        ucxvmm_stream_allreduce(comm->handle, &self.input, &self.output, &self.reduction));
}
