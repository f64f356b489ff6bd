/* The functions with which MPICH computes on the user's data. A kernel does what it can. The rest
 * runs on a host copy. */
#include "ucxvmm_watch.h"

MPIDI_UCXVMM_HOOK(MPIR_Coll_host_buffer_alloc);
MPIDI_UCXVMM_HOOK(MPIR_Compare_equal);
MPIDI_UCXVMM_HOOK(MPIR_Reduce_local);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_op);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_pack_external);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_unpack_external);

static int fetch_both(MPIDI_UCXVMM_twin* input, MPIDI_UCXVMM_twin* output) {
    int error = MPIDI_UCXVMM_twin_make(input);
    error = error ? error : MPIDI_UCXVMM_twin_make(output);
    error = error ? error : MPIDI_UCXVMM_twin_fetch(input);
    return error ? error : MPIDI_UCXVMM_twin_fetch(output);
}

/* Writes the output back unless the work failed, and frees both copies. */
static int finish(int error, MPIDI_UCXVMM_twin* input, MPIDI_UCXVMM_twin* output) {
    error = error ? error : MPIDI_UCXVMM_twin_store(output, output->count);
    MPL_free(input->allocation);
    MPL_free(output->allocation);
    return error;
}

/* Returns true if a kernel has done it, or has failed to. */
static bool reduce_by_kernel(const void* numbers, MPI_Datatype number, MPI_Op op, void* to,
                             MPI_Aint count, MPI_Datatype type, int* error) {
    ucxvmm_arithmetic how;
    bool done = false;
    if (MPIDI_UCXVMM_arithmetic(op, number, &how)) {
        *error =
            MPIDI_UCXVMM_fold(to, count, type, how, (ucxvmm_operands){NULL, numbers, 1, 0}, &done);
    }
    return done || *error;
}

int MPIDI_UCXVMM_reduce(const void* in, void* inout, MPI_Aint count, MPI_Datatype type, MPI_Op op) {
    if (!MPIDI_UCXVMM_gpu_in_use()) {
        return __real_MPIR_Reduce_local(in, inout, count, type, op);
    }
    int error = MPI_SUCCESS;
    if (reduce_by_kernel(in, type, op, inout, count, type, &error)) {
        return error;
    }
    MPIDI_UCXVMM_twin input = {in, count, type, NULL, NULL};
    MPIDI_UCXVMM_twin output = {inout, count, type, NULL, NULL};
    error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Reduce_local(input.host, output.host, count, type, op);
    }
    return finish(error, &input, &output);
}

/* Besides collectives, only MPI_Reduce_local calls it. */
int __wrap_MPIR_Reduce_local(const void* in, void* inout, MPI_Aint count, MPI_Datatype type,
                             MPI_Op op) {
    const int error = MPIDI_UCXVMM_reduce(in, inout, count, type, op);
    /* MPICH's own error, which every rank gets alike. */
    const bool bad_operation = MPIR_ERR_GET_CLASS(error) == MPI_ERR_OP;
    return error && !bad_operation && MPIDI_UCXVMM_catch_here() ? MPI_SUCCESS : error;
}

/* An accumulate at its target, on `count` numbers that have come packed. */
static int accumulate(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                      MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, number);
    int error = MPI_SUCCESS;
    if (op == MPI_REPLACE) {
        return MPIDI_UCXVMM_copy(numbers, bytes, MPIDI_UCXVMM_BYTE, to, to_count, to_type);
    }
    if (bytes == MPIDI_UCXVMM_size(to_count, to_type) &&
        reduce_by_kernel(numbers, number, op, to, to_count, to_type, &error)) {
        return error;
    }
    MPIDI_UCXVMM_twin source = {numbers, bytes, MPIDI_UCXVMM_BYTE, NULL, NULL};
    MPIDI_UCXVMM_twin target = {to, to_count, to_type, NULL, NULL};
    error = fetch_both(&source, &target);
    if (!error) {
        error = __real_MPIR_Typerep_op(source.host, count, number, target.host, to_count, to_type,
                                       op, true, -1);
    }
    return finish(error, &source, &target);
}

int __wrap_MPIR_Typerep_op(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                           MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op, bool packed,
                           int device) {
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    if (op != MPI_NO_OP && packed) { /* the others come from shared-memory modules only */
        MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_inspect(to, to_count, to_type, &buffer, &on_gpu));
    }
    if (!on_gpu) {
        return __real_MPIR_Typerep_op(numbers, count, number, to, to_count, to_type, op, packed,
                                      device);
    }
    MPIDI_UCXVMM_abort_on(accumulate(numbers, count, number, to, to_count, to_type, op));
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
    MPIDI_UCXVMM_twin left = {a, 1, type, NULL, NULL};
    MPIDI_UCXVMM_twin right = {b, 1, type, NULL, NULL};
    MPIDI_UCXVMM_abort_on(fetch_both(&left, &right));
    const int equal = __real_MPIR_Compare_equal(left.host, right.host, type);
    MPL_free(left.allocation);
    MPL_free(right.allocation);
    return equal;
}

static MPIDI_UCXVMM_twin external_stream(const void* address, MPI_Aint count, MPI_Datatype type) {
    const MPI_Aint bytes = count == 0 ? 0 : count * MPIR_Typerep_size_external32(type);
    return (MPIDI_UCXVMM_twin){address, bytes, MPIDI_UCXVMM_BYTE, NULL, NULL};
}

int __wrap_MPIR_Typerep_pack_external(const void* from, MPI_Aint count, MPI_Datatype type, void* to,
                                      MPI_Aint* copied) {
    MPIDI_UCXVMM_twin input = {from, count, type, NULL, NULL};
    MPIDI_UCXVMM_twin output = external_stream(to, count, type);
    int error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Typerep_pack_external(input.host, count, type, output.host, copied);
    }
    return finish(error, &input, &output);
}

int __wrap_MPIR_Typerep_unpack_external(const void* from, void* to, MPI_Aint count,
                                        MPI_Datatype type, MPI_Aint* copied) {
    MPIDI_UCXVMM_twin input = external_stream(from, count, type);
    MPIDI_UCXVMM_twin output = {to, count, type, NULL, NULL};
    int error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Typerep_unpack_external(input.host, output.host, count, type, copied);
    }
    return finish(error, &input, &output);
}
