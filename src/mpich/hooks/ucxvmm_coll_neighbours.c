/* The neighbourhood all-to-alls, in every job. Where two edges join the same ranks, the order of
 * the receives decides which block goes where, and MPICH's is wrong for some topologies. */
#include "ucxvmm_coll.h"

_Static_assert(MPI_PROC_NULL < 0, "the library skips negative ranks");

MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoall, neighbor_alltoall);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallv, neighbor_alltoallv);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallw, neighbor_alltoallw);

static int exchange(struct blocks input, struct blocks output, struct call call) {
    int in_edges = 0;
    int out_edges = 0;
    int weighted = 0;
    int error = MPIR_Topo_canon_nhb_count(call.comm, &in_edges, &out_edges, &weighted);
    if (error) {
        return error;
    }
    int* sources =
        MPL_malloc(((size_t)in_edges + (size_t)out_edges + 1) * sizeof(int), MPL_MEM_COLL);
    if (!sources) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    error = MPIR_Topo_canon_nhb(call.comm, in_edges, sources, MPI_UNWEIGHTED, out_edges,
                                sources + in_edges, MPI_UNWEIGHTED);
    const ucxvmm_neighbours neighbours = {sources, in_edges, sources + in_edges, out_edges,
                                          MPIR_Topology_get(call.comm)->kind == MPI_CART};
    const struct collective what = {
        .pattern = UCXVMM_NEIGHBOUR_ALLTOALL, .input = input, .output = output};
    error = error ? error : MPIDI_UCXVMM_run_schedule(&what, &neighbours, call);
    MPL_free(sources);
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
