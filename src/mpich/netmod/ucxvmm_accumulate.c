/* The accumulate family stays with MPICH's messages, which keep it ordered and atomic. The origin's
 * buffers are checked first, so that a bad one is refused before anything is sent. */
#include "ucxvmm_impl.h"

/* Returns the earlier error, if there is one. */
static int check(int error, const void* address, MPI_Aint count, MPI_Datatype type) {
    bool ignored = false;
    return error ? error : MPIDI_UCXVMM_cpu_reaches(address, count, type, &ignored);
}

static int prepare(MPIR_Win* window, const void* operand, MPI_Aint count, MPI_Datatype type,
                   MPI_Op op) {
    const int error = MPIDI_UCXVMM_make_room(window);
    return op == MPI_NO_OP ? error : check(error, operand, count, type);
}

#define ACCUMULATES(prefix, request_parameter, request_argument)                                 \
    int MPIDI_UCXVMM_##prefix##accumulate(                                                       \
        const void* address, MPI_Aint count, MPI_Datatype type, int rank, MPI_Aint displacement, \
        MPI_Aint target_count, MPI_Datatype target_type, MPI_Op op, MPIR_Win* window,            \
        MPIDI_av_entry_t* av, MPIDI_winattr_t attributes MPIDI_UCXVMM_LIST request_parameter) {  \
        const int error = prepare(window, address, count, type, op);                             \
        return error ? error                                                                     \
                     : MPIDI_UCX_stock_##prefix##accumulate(                                     \
                           address, count, type, rank, displacement, target_count, target_type,  \
                           op, window, av, attributes MPIDI_UCXVMM_LIST request_argument);       \
    }                                                                                            \
    int MPIDI_UCXVMM_##prefix##get_accumulate(                                                   \
        const void* address, MPI_Aint count, MPI_Datatype type, void* result,                    \
        MPI_Aint result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,        \
        MPI_Aint target_count, MPI_Datatype target_type, MPI_Op op, MPIR_Win* window,            \
        MPIDI_av_entry_t* av, MPIDI_winattr_t attributes MPIDI_UCXVMM_LIST request_parameter) {  \
        const int error =                                                                        \
            check(prepare(window, address, count, type, op), result, result_count, result_type); \
        return error ? error                                                                     \
                     : MPIDI_UCX_stock_##prefix##get_accumulate(                                 \
                           address, count, type, result, result_count, result_type, rank,        \
                           displacement, target_count, target_type, op, window, av,              \
                           attributes MPIDI_UCXVMM_LIST request_argument);                       \
    }

ACCUMULATES(, (), ())
ACCUMULATES(r, (, MPIR_Request** request), (, request))

int MPIDI_UCXVMM_fetch_and_op(const void* address, void* result, MPI_Datatype type, int rank,
                              MPI_Aint displacement, MPI_Op op, MPIR_Win* window,
                              MPIDI_av_entry_t* av, MPIDI_winattr_t attributes) {
    const int error = check(prepare(window, address, 1, type, op), result, 1, type);
    return error ? error
                 : MPIDI_UCX_stock_fetch_and_op(address, result, type, rank, displacement, op,
                                                window, av, attributes);
}

int MPIDI_UCXVMM_compare_and_swap(const void* address, const void* expected, void* result,
                                  MPI_Datatype type, int rank, MPI_Aint displacement,
                                  MPIR_Win* window, MPIDI_av_entry_t* av,
                                  MPIDI_winattr_t attributes) {
    /* MPICH copies both operands before it returns, and would drop an error of that. */
    void* host_operand = NULL;
    void* host_expected = NULL;
    int error = check(MPIDI_UCXVMM_make_room(window), result, 1, type);
    error = error ? error : MPIDI_UCXVMM_pack_to_host(address, 1, type, &host_operand);
    error = error ? error : MPIDI_UCXVMM_pack_to_host(expected, 1, type, &host_expected);
    error = error ? error
                  : MPIDI_UCX_stock_compare_and_swap(host_operand, host_expected, result, type,
                                                     rank, displacement, window, av, attributes);
    MPL_free(host_operand);
    MPL_free(host_expected);
    return error;
}
