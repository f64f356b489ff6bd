/* The collectives that are always MPICH's to run, and only need a trap. */
#include "ucxvmm_coll.h"

#define TRAPPED(Name, name, arguments, ...)                                                      \
    MPIDI_UCXVMM_HOOK_FORMS(Name, name);                                                         \
    MPIDI_UCXVMM_FORMS(Name, name,                                                               \
                       MPIDI_UCXVMM_RETURN_STOCK(Name, name, call, MPIDI_UCXVMM_LIST arguments), \
                       __VA_ARGS__)

#define INPUT const void *in, MPI_Aint in_count, MPI_Datatype in_type
#define OUTPUT void *out, MPI_Aint count, MPI_Datatype type
#define VARIED_INPUT const void *in, const MPI_Aint *in_counts, const MPI_Aint *in_places
#define VARIED_OUTPUT void *out, const MPI_Aint *counts, const MPI_Aint *places

TRAPPED(Gather, gather, (in, in_count, in_type, out, count, type, root), INPUT, OUTPUT, int root)
TRAPPED(Scatter, scatter, (in, in_count, in_type, out, count, type, root), INPUT, OUTPUT, int root)
TRAPPED(Gatherv, gatherv, (in, in_count, in_type, out, counts, places, type, root), INPUT,
        VARIED_OUTPUT, MPI_Datatype type, int root)
TRAPPED(Scatterv, scatterv, (in, in_counts, in_places, in_type, out, count, type, root),
        VARIED_INPUT, MPI_Datatype in_type, OUTPUT, int root)
