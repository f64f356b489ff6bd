/* The same bits on every rank of a short allreduce. In recursive doubling both ranks of a pair
 * compute, and MPICH lets each put its own operand first if the operation commutes. But the order
 * decides between two NaNs, and in the maximum of two zeros. So it is told that none commutes. */
#include "ucxvmm_impl.h"

MPIDI_UCXVMM_HOOK(MPIR_Allreduce_intra_recursive_doubling);
MPIDI_UCXVMM_HOOK(MPIR_Iallreduce_intra_sched_recursive_doubling);
MPIDI_UCXVMM_HOOK(MPIR_Op_is_commutative);

/* Both algorithms ask once, before anything else. */
static _Thread_local bool order_matters;

int __wrap_MPIR_Op_is_commutative(MPI_Op op) {
    if (order_matters) {
        order_matters = false;
        return 0;
    }
    return __real_MPIR_Op_is_commutative(op);
}

static void consider(MPI_Op op, MPI_Datatype type) {
    ucxvmm_arithmetic how;
    order_matters = MPIDI_UCXVMM_job_has_gpus &&
                    !(MPIDI_UCXVMM_arithmetic(op, type, &how) && how.number <= UCXVMM_UNSIGNED);
}

int __wrap_MPIR_Allreduce_intra_recursive_doubling(const void* in, void* out, MPI_Aint count,
                                                   MPI_Datatype type, MPI_Op op, MPIR_Comm* comm,
                                                   MPIDI_UCXVMM_failure failure) {
    consider(op, type);
    return __real_MPIR_Allreduce_intra_recursive_doubling(in, out, count, type, op, comm, failure);
}

int __wrap_MPIR_Iallreduce_intra_sched_recursive_doubling(const void* in, void* out, MPI_Aint count,
                                                          MPI_Datatype type, MPI_Op op,
                                                          MPIR_Comm* comm, MPIR_Sched_t steps) {
    consider(op, type);
    return __real_MPIR_Iallreduce_intra_sched_recursive_doubling(in, out, count, type, op, comm,
                                                                 steps);
}
