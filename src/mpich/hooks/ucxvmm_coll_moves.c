/* The collectives that only move data, where MPICH would pass long pieces through host memory or
 * send them one at a time. Its alltoallv and alltoallw do neither, unless they are in place. */
#include "ucxvmm_streams.h"

MPIDI_UCXVMM_HOOK_FORMS(Allgather, allgather);
MPIDI_UCXVMM_HOOK_FORMS(Allgatherv, allgatherv);
MPIDI_UCXVMM_HOOK_FORMS(Alltoall, alltoall);
MPIDI_UCXVMM_HOOK_FORMS(Alltoallv, alltoallv);
MPIDI_UCXVMM_HOOK_FORMS(Alltoallw, alltoallw);
MPIDI_UCXVMM_HOOK_FORMS(Bcast, bcast);

static int exchange(ucxvmm_pattern pattern, struct blocks input, struct blocks output,
                    struct call call) {
    const MPI_Aint bytes = input.address == MPI_IN_PLACE ? 0 : MPIDI_UCXVMM_block_size(&input, 0);
    return MPIDI_UCXVMM_run_schedule(
        &(struct collective){.pattern = pattern, .input = input, .output = output, .bytes = bytes},
        NULL, call);
}

static bool pays(ucxvmm_pattern pattern, struct blocks output, struct call call) {
    const int ranks = call.comm->local_size;
    return MPIDI_UCXVMM_may_plan(call) &&
           ucxvmm_schedule_pays(pattern, ranks,
                                pattern == UCXVMM_BROADCAST
                                    ? MPIDI_UCXVMM_block_size(&output, 0)
                                    : MPIDI_UCXVMM_total_size(&output, ranks));
}

static int bcast(void* address, MPI_Aint count, MPI_Datatype type, int root, struct call call) {
    const struct blocks data = MPIDI_UCXVMM_alike(address, count, type);
    if (!MPIDI_UCXVMM_UNCHOSEN(BCAST) || !pays(UCXVMM_BROADCAST, data, call)) {
        MPIDI_UCXVMM_RETURN_STOCK(Bcast, bcast, call, address, count, type, root);
    }
    const struct collective what = {.pattern = UCXVMM_BROADCAST,
                                    .input = data,
                                    .output = data,
                                    .root = root,
                                    .bytes = MPIDI_UCXVMM_size(count, type)};
    return MPIDI_UCXVMM_run_schedule(&what, NULL, call);
}

static int allgather(struct blocks in, struct blocks out, struct call call) {
    if (MPIDI_UCXVMM_UNCHOSEN(ALLGATHER) && pays(UCXVMM_ALLGATHER, out, call)) {
        return exchange(UCXVMM_ALLGATHER, in, out, call);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Allgather, allgather, call, in.address, in.count, in.type,
                              (void*)out.address, out.count, out.type);
}

static int allgatherv(struct blocks in, struct blocks out, struct call call) {
    if (MPIDI_UCXVMM_UNCHOSEN(ALLGATHERV) && pays(UCXVMM_ALLGATHER, out, call)) {
        return exchange(UCXVMM_ALLGATHER, in, out, call);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Allgatherv, allgatherv, call, in.address, in.count, in.type,
                              (void*)out.address, out.counts, out.displacements, out.type);
}

static int alltoall(struct blocks in, struct blocks out, struct call call) {
    if (MPIDI_UCXVMM_UNCHOSEN(ALLTOALL) && pays(UCXVMM_ALLTOALL, out, call)) {
        return exchange(UCXVMM_ALLTOALL, in, out, call);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Alltoall, alltoall, call, in.address, in.count, in.type,
                              (void*)out.address, out.count, out.type);
}

/* No rank knows the others' counts, but all are in place or none is. */
static int alltoallv(struct blocks in, struct blocks out, struct call call) {
    if (MPIDI_UCXVMM_UNCHOSEN(ALLTOALLV) && MPIDI_UCXVMM_may_plan(call) &&
        in.address == MPI_IN_PLACE) {
        return exchange(UCXVMM_ALLTOALL, in, out, call);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Alltoallv, alltoallv, call, in.address, in.counts, in.displacements,
                              in.type, (void*)out.address, out.counts, out.displacements, out.type);
}

static int alltoallw(struct blocks in, struct blocks out, struct call call) {
    if (MPIDI_UCXVMM_UNCHOSEN(ALLTOALLW) && MPIDI_UCXVMM_may_plan(call) &&
        in.address == MPI_IN_PLACE) {
        return exchange(UCXVMM_ALLTOALL, in, out, call);
    }
    MPIDI_UCXVMM_RETURN_STOCK(Alltoallw, alltoallw, call, in.address, in.counts, in.displacements,
                              in.types, (void*)out.address, out.counts, out.displacements,
                              out.types);
}

static int queueable(int (*run)(struct blocks, struct blocks, struct call), struct blocks in,
                     struct blocks out, struct call call) {
    return MPIDI_UCXVMM_queueable_exchange(run(in, out, call), UCXVMM_ALLTOALL, in, out, call);
}

MPIDI_UCXVMM_FORMS(Bcast, bcast, return bcast(address, count, type, root, call), void* address,
                   MPI_Aint count, MPI_Datatype type, int root)

MPIDI_UCXVMM_FORMS(Allgather, allgather,
                   return allgather(MPIDI_UCXVMM_alike(in, in_count, in_type),
                                    MPIDI_UCXVMM_alike(out, count, type), call),
                   const void* in, MPI_Aint in_count, MPI_Datatype in_type, void* out,
                   MPI_Aint count, MPI_Datatype type)

MPIDI_UCXVMM_FORMS(Allgatherv, allgatherv,
                   return allgatherv(MPIDI_UCXVMM_alike(in, in_count, in_type),
                                     MPIDI_UCXVMM_varied(out, counts, places, type, NULL), call),
                   const void* in, MPI_Aint in_count, MPI_Datatype in_type, void* out,
                   const MPI_Aint* counts, const MPI_Aint* places, MPI_Datatype type)

MPIDI_UCXVMM_FORMS(Alltoall, alltoall,
                   return queueable(alltoall, MPIDI_UCXVMM_alike(in, in_count, in_type),
                                    MPIDI_UCXVMM_alike(out, count, type), call),
                   const void* in, MPI_Aint in_count, MPI_Datatype in_type, void* out,
                   MPI_Aint count, MPI_Datatype type)

MPIDI_UCXVMM_FORMS(Alltoallv, alltoallv,
                   return queueable(alltoallv,
                                    MPIDI_UCXVMM_varied(in, in_counts, in_places, in_type, NULL),
                                    MPIDI_UCXVMM_varied(out, counts, places, type, NULL), call),
                   const void* in, const MPI_Aint* in_counts, const MPI_Aint* in_places,
                   MPI_Datatype in_type, void* out, const MPI_Aint* counts, const MPI_Aint* places,
                   MPI_Datatype type)

MPIDI_UCXVMM_FORMS(
    Alltoallw, alltoallw,
    return queueable(alltoallw,
                     MPIDI_UCXVMM_varied(in, in_counts, in_places, MPI_DATATYPE_NULL, in_types),
                     MPIDI_UCXVMM_varied(out, counts, places, MPI_DATATYPE_NULL, types), call),
    const void* in, const MPI_Aint* in_counts, const MPI_Aint* in_places,
    const MPI_Datatype* in_types, void* out, const MPI_Aint* counts, const MPI_Aint* places,
    const MPI_Datatype* types)
