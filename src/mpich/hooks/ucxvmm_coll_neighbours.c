/* The neighbourhood all-to-alls, in every job. Where two edges join the same ranks, the order of
 * the receives decides which block goes where, and MPICH's is wrong for some topologies. */
#include "ucxvmm_coll.h"

MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoall, neighbor_alltoall);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallv, neighbor_alltoallv);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallw, neighbor_alltoallw);

static ucxvmm_slice block(ucxvmm_area area, const struct blocks* blocks, int index) {
    return (ucxvmm_slice){area, index, MPIDI_UCXVMM_block_size(blocks, index)};
}

static int exchange(struct blocks input, struct blocks output, struct call call) {
    int in_edges = 0;
    int out_edges = 0;
    int weighted = 0;
    int error = MPIR_Topo_canon_nhb_count(call.comm, &in_edges, &out_edges, &weighted);
    if (error) {
        return error;
    }
    const size_t most = (size_t)in_edges + (size_t)out_edges + 1;
    int* sources = MPL_malloc(most * sizeof(*sources), MPL_MEM_COLL);
    ucxvmm_step* steps = MPL_malloc(most * sizeof(*steps), MPL_MEM_COLL);
    if (!sources || !steps) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    int* destinations = sources + in_edges;
    error = MPIR_Topo_canon_nhb(call.comm, in_edges, sources, MPI_UNWEIGHTED, out_edges,
                                destinations, MPI_UNWEIGHTED);
    ucxvmm_plan plan = {.steps = steps};
    /* A grid's rank sends in the negative direction first, which arrives from the positive one. */
    const int flip = MPIR_Topology_get(call.comm)->kind == MPI_CART ? 1 : 0;
    for (int edge = 0; edge < in_edges && !error; ++edge) {
        if (sources[edge ^ flip] != MPI_PROC_NULL) {
            steps[plan.count++] =
                (ucxvmm_step){.action = UCXVMM_RECEIVE,
                              .peer = sources[edge ^ flip],
                              .to = block(UCXVMM_OUTPUT_BLOCK, &output, edge ^ flip)};
        }
    }
    for (int edge = 0; edge < out_edges && !error; ++edge) {
        if (destinations[edge] != MPI_PROC_NULL) {
            steps[plan.count++] = (ucxvmm_step){.action = UCXVMM_SEND,
                                                .peer = destinations[edge],
                                                .from = block(UCXVMM_INPUT_BLOCK, &input, edge)};
        }
    }
    steps[plan.count++] = (ucxvmm_step){.action = UCXVMM_WAIT};
    const struct collective what = {.pattern = UCXVMM_ALLTOALL, .input = input, .output = output};
    error = error ? error : MPIDI_UCXVMM_run_steps(&what, &plan, NULL, call);
    MPL_free(sources);
    MPL_free(steps);
    return error;
}

/* Their blocking forms have no flag for failure. */
#define EXCHANGE(name, input, output, ...)                           \
    MPIDI_UCXVMM_FORMS_WITH((), 0, Neighbor_##name, neighbor_##name, \
                            return exchange(input, output, call), __VA_ARGS__)

EXCHANGE(alltoall, MPIDI_UCXVMM_alike(in, in_count, in_type), MPIDI_UCXVMM_alike(out, count, type),
         const void* in, MPI_Aint in_count, MPI_Datatype in_type, void* out, MPI_Aint count,
         MPI_Datatype type)

EXCHANGE(alltoallv, MPIDI_UCXVMM_varied(in, in_counts, in_places, in_type, NULL),
         MPIDI_UCXVMM_varied(out, counts, places, type, NULL), const void* in,
         const MPI_Aint* in_counts, const MPI_Aint* in_places, MPI_Datatype in_type, void* out,
         const MPI_Aint* counts, const MPI_Aint* places, MPI_Datatype type)

EXCHANGE(alltoallw, MPIDI_UCXVMM_varied(in, in_counts, in_places, MPI_DATATYPE_NULL, in_types),
         MPIDI_UCXVMM_varied(out, counts, places, MPI_DATATYPE_NULL, types), const void* in,
         const MPI_Aint* in_counts, const MPI_Aint* in_places, const MPI_Datatype* in_types,
         void* out, const MPI_Aint* counts, const MPI_Aint* places, const MPI_Datatype* types)
