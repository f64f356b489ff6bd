/* What is known of communicators. MPICH makes some without telling the netmod, and leaves their
 * memory as it was. So the facts are kept by context, of which those have their parent's prefix. */
#include "ucxvmm_impl.h"

#include <stdatomic.h>

static atomic_uchar facts[1 << MPIDI_UCX_CONTEXT_ID_BITS];

static atomic_uchar* facts_of(int context) {
    return &facts[context & ((1 << MPIDI_UCX_CONTEXT_ID_BITS) - 1)];
}

bool MPIDI_UCXVMM_is_known_to_be(const MPIR_Comm* comm, int fact) {
    return (*facts_of(comm->recvcontext_id) & fact) != 0;
}

void MPIDI_UCXVMM_learn(const MPIR_Comm* comm, int fact) {
    *facts_of(comm->recvcontext_id) |= (unsigned char)fact;
}

static void forget_family(int context) {
    enum { FAMILY = 1 << MPIR_CONTEXT_PREFIX_SHIFT };
    for (int member = 0; context % FAMILY == 0 && member < FAMILY; ++member) {
        *facts_of(context + member) = 0;
    }
}

int MPIDI_UCXVMM_comm_begun(MPIR_Comm* comm) {
    /* MPI_Intercomm_merge makes a communicator, and in 5.0 also its parts, under the other group's
     * prefix, which here may be in use. What ranks have learnt together, none may forget alone. */
    enum { OF_A_MERGE = 3 };
    const int context = comm->recvcontext_id;
    *facts_of(context) &=
        MPIR_CONTEXT_READ_FIELD(SUBCOMM, context) == OF_A_MERGE ? 0 : MPIDI_UCXVMM_OF_SEVERAL_NODES;
    forget_family(context);
    return MPIDI_UCX_mpi_comm_commit_pre_hook(comm);
}

/* In 5.0, MPI_Comm_create_from_group takes its context only after it has begun. */
int MPIDI_UCXVMM_comm_ended(MPIR_Comm* comm) {
    forget_family(comm->recvcontext_id);
    return MPIDI_UCX_mpi_comm_free_hook(comm);
}

/* If any member is of another job, every member sees one, in its own group or in the other. */
bool MPIDI_UCXVMM_find_strangers(MPIR_Comm* comm) {
    if (!MPIDI_UCXVMM_is_known_to_be(comm,
                                     MPIDI_UCXVMM_OF_ONE_JOB | MPIDI_UCXVMM_OF_SEVERAL_JOBS)) {
        bool found = false;
        for (int rank = 0; rank < comm->remote_size && !found; ++rank) {
            found = MPIDI_UCXVMM_world_rank(comm, rank) == MPIDI_UCXVMM_STRANGER;
        }
        const bool two_groups = comm->comm_kind == MPIR_COMM_KIND__INTERCOMM;
        for (int rank = 0; two_groups && rank < comm->local_size && !found; ++rank) {
            int world = 0;
            MPIDI_UCXVMM_LOCAL_WORLD(comm, rank, world);
            found = world != 0;
        }
        MPIDI_UCXVMM_learn(comm, found ? MPIDI_UCXVMM_OF_SEVERAL_JOBS : MPIDI_UCXVMM_OF_ONE_JOB);
    }
    return MPIDI_UCXVMM_is_known_to_be(comm, MPIDI_UCXVMM_OF_SEVERAL_JOBS);
}
