/* The neighbourhood collectives. The all-to-alls are ours in every job: where two edges join the
 * same ranks, the order of the receives decides which block goes where, and MPICH's is wrong for
 * some topologies. */
#include "ucxvmm_streams.h"

_Static_assert(MPI_PROC_NULL < 0, "the library skips negative ranks");

MPIDI_UCXVMM_HOOK_FORMS(Neighbor_allgather, neighbor_allgather);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_allgatherv, neighbor_allgatherv);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoall, neighbor_alltoall);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallv, neighbor_alltoallv);
MPIDI_UCXVMM_HOOK_FORMS(Neighbor_alltoallw, neighbor_alltoallw);

ucxvmm_neighbours MPIDI_UCXVMM_neighbours(MPIR_Comm* comm) {
    int in_edges = 0;
    int out_edges = 0;
    int weighted = 0;
    MPIDI_UCXVMM_abort_on(MPIR_Topo_canon_nhb_count(comm, &in_edges, &out_edges, &weighted));
    int* sources =
        MPL_malloc(((size_t)in_edges + (size_t)out_edges + 1) * sizeof(int), MPL_MEM_COLL);
    if (!sources) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    MPIDI_UCXVMM_abort_on(MPIR_Topo_canon_nhb(comm, in_edges, sources, MPI_UNWEIGHTED, out_edges,
                                              sources + in_edges, MPI_UNWEIGHTED));
    return (ucxvmm_neighbours){sources, in_edges, sources + in_edges, out_edges,
                               MPIR_Topology_get(comm)->kind == MPI_CART};
}

static int exchange(struct blocks input, struct blocks output, struct call call) {
    if (!MPIR_Topology_get(call.comm)) {
        return MPIDI_UCXVMM_error_of_class(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    }
    const ucxvmm_neighbours neighbours = MPIDI_UCXVMM_neighbours(call.comm);
    const struct collective what = {
        .pattern = UCXVMM_NEIGHBOUR_ALLTOALL, .input = input, .output = output};
    const int error = MPIDI_UCXVMM_run_schedule(&what, &neighbours, call);
    MPL_free((void*)neighbours.sources);
    return MPIDI_UCXVMM_queueable_exchange(error, what.pattern, input, output, call);
}

static int stock_allgather(struct blocks in, struct blocks out, struct call call) {
    if (out.counts) {
        MPIDI_UCXVMM_RETURN_STOCK_WITH((), Neighbor_allgatherv, neighbor_allgatherv, call,
                                       in.address, in.count, in.type, (void*)out.address,
                                       out.counts, out.displacements, out.type);
    }
    MPIDI_UCXVMM_RETURN_STOCK_WITH((), Neighbor_allgather, neighbor_allgather, call, in.address,
                                   in.count, in.type, (void*)out.address, out.count, out.type);
}

static int allgather(struct blocks in, struct blocks out, struct call call) {
    return MPIDI_UCXVMM_queueable_exchange(stock_allgather(in, out, call), UCXVMM_ALLGATHER, in,
                                           out, call);
}

/* Their blocking forms have no flag for failure. */
#define EXCHANGE(name, how, input, output, ...)                      \
    MPIDI_UCXVMM_FORMS_WITH((), 0, Neighbor_##name, neighbor_##name, \
                            return how(input, output, call), __VA_ARGS__)

EXCHANGE(allgather, allgather, MPIDI_UCXVMM_alike(in, in_count, in_type),
         MPIDI_UCXVMM_alike(out, count, type), const void* in, MPI_Aint in_count,
         MPI_Datatype in_type, void* out, MPI_Aint count, MPI_Datatype type)

EXCHANGE(allgatherv, allgather, MPIDI_UCXVMM_alike(in, in_count, in_type),
         MPIDI_UCXVMM_varied(out, counts, places, type, NULL), const void* in, MPI_Aint in_count,
         MPI_Datatype in_type, void* out, const MPI_Aint* counts, const MPI_Aint* places,
         MPI_Datatype type)

EXCHANGE(alltoall, exchange, MPIDI_UCXVMM_alike(in, in_count, in_type),
         MPIDI_UCXVMM_alike(out, count, type), const void* in, MPI_Aint in_count,
         MPI_Datatype in_type, void* out, MPI_Aint count, MPI_Datatype type)

EXCHANGE(alltoallv, exchange, MPIDI_UCXVMM_varied(in, in_counts, in_places, in_type, NULL),
         MPIDI_UCXVMM_varied(out, counts, places, type, NULL), const void* in,
         const MPI_Aint* in_counts, const MPI_Aint* in_places, MPI_Datatype in_type, void* out,
         const MPI_Aint* counts, const MPI_Aint* places, MPI_Datatype type)

EXCHANGE(alltoallw, exchange,
         MPIDI_UCXVMM_varied(in, in_counts, in_places, MPI_DATATYPE_NULL, in_types),
         MPIDI_UCXVMM_varied(out, counts, places, MPI_DATATYPE_NULL, types), const void* in,
         const MPI_Aint* in_counts, const MPI_Aint* in_places, const MPI_Datatype* in_types,
         void* out, const MPI_Aint* counts, const MPI_Aint* places, const MPI_Datatype* types)
