/* The functions with which MPICH computes on the user's data. A kernel does what it can. The rest
 * runs on a host copy. */
#include "ucxvmm_am.h"
#include "ucxvmm_trap.h"

MPIDI_UCXVMM_HOOK(MPIR_Coll_host_buffer_alloc);
MPIDI_UCXVMM_HOOK(MPIR_Compare_equal);
MPIDI_UCXVMM_HOOK(MPIR_Reduce_local);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_op);

/* Reals of 16 bits are ours on the CPU too, so that a result does not depend on the kind of memory.
 * MPICH keeps other bits of a NaN than a GPU does. It can only add bfloats, and rounds their ties
 * away from zero. */
static bool is_short_real(MPI_Op op, MPI_Datatype type, ucxvmm_arithmetic* how) {
    return HANDLE_IS_BUILTIN(type) && MPIR_Datatype_get_basic_size(type) == 2 &&
           MPIDI_UCXVMM_arithmetic(op, type, how) && how->number > UCXVMM_UNSIGNED;
}

/* In parts, as a program's operation may count in an int. So does MPICH's for Fortran's pairs,
 * which counts both members. */
static int reduce_by_mpich(const char* in, char* inout, MPI_Aint count, MPI_Datatype type,
                           MPI_Op op) {
    enum { MOST = INT_MAX / 2 };
    for (; count > MOST; count -= MOST) {
        const int error = __real_MPIR_Reduce_local(in, inout, MOST, type, op);
        if (error) {
            return error;
        }
        MPI_Aint extent = 0;
        MPIR_Datatype_get_extent_macro(type, extent);
        in += MOST * extent;
        inout += MOST * extent;
    }
    return __real_MPIR_Reduce_local(in, inout, count, type, op);
}

int MPIDI_UCXVMM_reduce_by_cpu(const void* in, void* inout, MPI_Aint count, MPI_Datatype type,
                               MPI_Op op) {
    ucxvmm_arithmetic how;
    if (count == 0 || !is_short_real(op, type, &how)) {
        return reduce_by_mpich(in, inout, count, type, op);
    }
    ucxvmm_reduce_on_host(how, in, inout, count);
    return MPI_SUCCESS;
}

/* Returns true if a kernel has done it, or has failed to. */
static bool reduce_by_kernel(ucxvmm_buffer numbers, MPI_Datatype number, MPI_Op op, void* to,
                             MPI_Aint count, MPI_Datatype type, int* error) {
    ucxvmm_arithmetic how;
    bool done = false;
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    if (MPIDI_UCXVMM_arithmetic(op, number, &how)) {
        *error = MPIDI_UCXVMM_inspect(to, count, type, &buffer, &on_gpu);
    }
    if (!*error && on_gpu) {
        *error = MPIDI_UCXVMM_check(ucxvmm_reduce(how, &buffer, &numbers, &done));
    }
    return done || *error;
}

int MPIDI_UCXVMM_reduce(const void* in, void* inout, MPI_Aint count, MPI_Datatype type, MPI_Op op) {
    if (!MPIDI_UCXVMM_gpu_in_use()) {
        return MPIDI_UCXVMM_reduce_by_cpu(in, inout, count, type, op);
    }
    int error = MPI_SUCCESS;
    if (reduce_by_kernel(MPIDI_UCXVMM_describe(in, count, type), type, op, inout, count, type,
                         &error)) {
        return error;
    }
    MPIDI_UCXVMM_host_copy input = {.address = in, .count = count, .type = type};
    MPIDI_UCXVMM_host_copy output = {.address = inout, .count = count, .type = type};
    error = MPIDI_UCXVMM_host_copy_make(&input);
    error = error ? error : MPIDI_UCXVMM_host_copy_make(&output);
    error = error ? error : MPIDI_UCXVMM_host_copy_fetch(&input);
    error = error ? error : MPIDI_UCXVMM_host_copy_fetch(&output);
    error = error ? error : MPIDI_UCXVMM_reduce_by_cpu(input.host, output.host, count, type, op);
    error = error ? error : MPIDI_UCXVMM_host_copy_store(&output, count);
    MPIDI_UCXVMM_host_copy_free(&input);
    MPIDI_UCXVMM_host_copy_free(&output);
    return error;
}

const ucxvmm_failure* MPIDI_UCXVMM_reduce_numbers(const ucxvmm_reduction* reduction, const void* in,
                                                  void* inout, int64_t count) {
    if (MPIDI_UCXVMM_element(reduction->type).extent != reduction->how.size) {
        ucxvmm_reduce_on_host(reduction->how, in, inout, count); /* MPICH would expect padding */
        return NULL;
    }
    return MPIDI_UCXVMM_reduce(in, inout, count, reduction->type, reduction->op)
               ? &MPIDI_UCXVMM_last_failure
               : NULL;
}

/* Besides collectives, only MPI_Reduce_local calls it. */
int __wrap_MPIR_Reduce_local(const void* in, void* inout, MPI_Aint count, MPI_Datatype type,
                             MPI_Op op) {
    const int error = MPIDI_UCXVMM_reduce(in, inout, count, type, op);
    /* MPICH's own error, which every rank gets alike. */
    const bool bad_operation = MPIR_ERR_GET_CLASS(error) == MPI_ERR_OP;
    return error && !bad_operation && MPIDI_UCXVMM_catch_here() ? MPI_SUCCESS : error;
}

static int accumulate(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                      MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, number);
    int error = MPI_SUCCESS;
    if (op == MPI_REPLACE) {
        return MPIDI_UCXVMM_copy(numbers, bytes, MPIDI_UCXVMM_BYTE, to, to_count, to_type);
    }
    if (bytes == MPIDI_UCXVMM_size(to_count, to_type) &&
        reduce_by_kernel(MPIDI_UCXVMM_bytes(numbers, bytes), number, op, to, to_count, to_type,
                         &error)) {
        return error;
    }
    /* The host gets the target's numbers as an array, whatever lies between them. */
    const MPI_Aint all = MPIDI_UCXVMM_count_in(MPIDI_UCXVMM_size(to_count, to_type), number);
    MPI_Aint extent = 0;
    MPIR_Datatype_get_extent_macro(number, extent);
    void* host = NULL;
    error = MPIDI_UCXVMM_host_bytes(all * extent, &host);
    error = error ? error : MPIDI_UCXVMM_copy(to, to_count, to_type, host, all, number);
    count = MPL_MIN(count, all);
    ucxvmm_arithmetic how;
    if (!error && is_short_real(op, number, &how)) {
        ucxvmm_reduce_on_host(how, numbers, host, count);
    } else if (!error) {
        error = __real_MPIR_Typerep_op(numbers, count, number, host, count, number, op, true, -1);
    }
    error = error ? error : MPIDI_UCXVMM_copy(host, all, number, to, to_count, to_type);
    MPL_free(host);
    return error;
}

int MPIDI_UCXVMM_apply(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                       MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op) {
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    ucxvmm_arithmetic how;
    const int error = MPIDI_UCXVMM_inspect(to, to_count, to_type, &buffer, &on_gpu);
    if (!error && !on_gpu && !is_short_real(op, number, &how)) {
        return __real_MPIR_Typerep_op(numbers, count, number, to, to_count, to_type, op, true, -1);
    }
    return error ? error : accumulate(numbers, count, number, to, to_count, to_type, op);
}

/* Only the handlers of active messages call the two hooks that use this. */
static void keep_from_handler(int error) {
    if (error && !MPIDI_UCXVMM_am_catch()) {
        MPIDI_UCXVMM_abort(error);
    }
}

int __wrap_MPIR_Typerep_op(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                           MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op, bool packed,
                           int device) {
    if (MPIDI_UCXVMM_am_has_failed()) {
        return MPI_SUCCESS;
    }
    /* Numbers that are not packed come from shared-memory modules only. */
    if (op == MPI_NO_OP || !packed) {
        return __real_MPIR_Typerep_op(numbers, count, number, to, to_count, to_type, op, packed,
                                      device);
    }
    const unsigned failures = MPIDI_UCXVMM_failures;
    const int error = MPIDI_UCXVMM_apply(numbers, count, number, to, to_count, to_type, op);
    if (MPIDI_UCXVMM_failures == failures) { /* any error is MPICH's own */
        return error;
    }
    keep_from_handler(error);
    return MPI_SUCCESS;
}

/* MPICH would swap a reduction's buffers for host copies. That overruns the result of a
 * reduce-scatter and feeds a persistent reduction stale input, and our hooks make it needless. */
void __wrap_MPIR_Coll_host_buffer_alloc(const void* send, const void* receive, MPI_Aint count,
                                        MPI_Datatype type, void** host_send, void** host_receive) {
    (void)send;
    (void)receive;
    (void)count;
    (void)type;
    *host_send = NULL;
    *host_receive = NULL;
}

int __wrap_MPIR_Compare_equal(const void* a, const void* b, MPI_Datatype type) {
    if (!MPIDI_UCXVMM_gpu_in_use()) {
        return __real_MPIR_Compare_equal(a, b, type);
    }
    max_align_t left[2] = {0};
    max_align_t right[2] = {0};
    const int error = MPIDI_UCXVMM_copy(a, 1, type, left, 1, type);
    keep_from_handler(error ? error : MPIDI_UCXVMM_copy(b, 1, type, right, 1, type));
    return __real_MPIR_Compare_equal(left, right, type);
}
