/* Schedules of MPICH's that are right only once, and so not for a persistent collective, in any
 * memory. The gather copies a rank's own block while it is being built. The scatter starts again
 * with the counts that its last run left. */
#include "ucxvmm_impl.h"

MPIDI_UCXVMM_HOOK(MPIR_Igather_intra_sched_binomial);
MPIDI_UCXVMM_HOOK(MPIR_Iscatter_intra_sched_binomial);

static bool persistent(MPIR_Sched_t steps) {
    return ((const struct MPIDU_Sched*)steps)->kind == MPIR_SCHED_KIND_PERSISTENT;
}

static void* block_at(const void* address, MPI_Aint count, MPI_Datatype type, int rank) {
    MPI_Aint extent = 0;
    MPIR_Datatype_get_extent_macro(type, extent);
    return (void*)((intptr_t)address + rank * count * extent);
}

int __wrap_MPIR_Igather_intra_sched_binomial(const void* in, MPI_Aint in_count,
                                             MPI_Datatype in_type, void* out, MPI_Aint count,
                                             MPI_Datatype type, int root, MPIR_Comm* comm,
                                             MPIR_Sched_t steps) {
    if (!MPIDI_UCXVMM_TREES_RUN_ONCE || !persistent(steps)) {
        return __real_MPIR_Igather_intra_sched_binomial(in, in_count, in_type, out, count, type,
                                                        root, comm, steps);
    }
    int error = comm->rank == root ? MPI_SUCCESS
                                   : MPIR_Sched_send(in, in_count, in_type, root, comm, steps);
    for (int rank = 0; comm->rank == root && rank < comm->local_size && !error; ++rank) {
        void* block = block_at(out, count, type, rank);
        if (rank != root) {
            error = MPIR_Sched_recv(block, count, type, rank, comm, steps);
        } else if (in != MPI_IN_PLACE) {
            error = MPIR_Sched_copy(in, in_count, in_type, block, count, type, steps);
        }
    }
    return error ? error : MPIR_Sched_barrier(steps);
}

int __wrap_MPIR_Iscatter_intra_sched_binomial(const void* in, MPI_Aint in_count,
                                              MPI_Datatype in_type, void* out, MPI_Aint count,
                                              MPI_Datatype type, int root, MPIR_Comm* comm,
                                              MPIR_Sched_t steps) {
    if (!MPIDI_UCXVMM_TREES_RUN_ONCE || !persistent(steps)) {
        return __real_MPIR_Iscatter_intra_sched_binomial(in, in_count, in_type, out, count, type,
                                                         root, comm, steps);
    }
    int error =
        comm->rank == root ? MPI_SUCCESS : MPIR_Sched_recv(out, count, type, root, comm, steps);
    for (int rank = 0; comm->rank == root && rank < comm->local_size && !error; ++rank) {
        const void* block = block_at(in, in_count, in_type, rank);
        if (rank != root) {
            error = MPIR_Sched_send(block, in_count, in_type, rank, comm, steps);
        } else if (out != MPI_IN_PLACE) {
            error = MPIR_Sched_copy(block, in_count, in_type, out, count, type, steps);
        }
    }
    return error ? error : MPIR_Sched_barrier(steps);
}
