/* The functions with which MPICH computes on the user's data. They run on a host copy. */
#include "ucxvmm_impl.h"

MPIDI_UCXVMM_HOOK(MPIR_Coll_host_buffer_alloc);
MPIDI_UCXVMM_HOOK(MPIR_Compare_equal);
MPIDI_UCXVMM_HOOK(MPIR_Reduce_local);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_pack_external);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_unpack_external);

/* A buffer, and where the CPU may work on it: the buffer itself, or a copy with the same gaps. */
struct operand {
    const void* address;
    MPI_Aint count;
    MPI_Datatype type;
    void* host;
    void* allocation;
};

static int allocate_twin(struct operand* operand) {
    MPI_Aint extent = 0;
    MPI_Aint low = 0;
    MPI_Aint span = 0;
    MPIR_Datatype_get_extent_macro(operand->type, extent);
    MPIR_Type_get_true_extent_impl(operand->type, &low, &span);
    const MPI_Aint travel = (operand->count - 1) * extent;
    low += MPL_MIN(travel, 0);
    span += travel < 0 ? -travel : travel;

    operand->allocation = MPL_malloc((size_t)span, MPL_MEM_BUFFER);
    if (!operand->allocation) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a host copy of a buffer");
    }
    operand->host = (void*)((intptr_t)operand->allocation - low);
    return MPI_SUCCESS;
}

static int fetch(struct operand* operand) {
    operand->host = (void*)operand->address;
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    int error =
        MPIDI_UCXVMM_inspect(operand->address, operand->count, operand->type, &buffer, &on_gpu);
    if (error || !on_gpu) {
        return error;
    }
    error = allocate_twin(operand);
    return error ? error
                 : MPIR_Localcopy(operand->address, operand->count, operand->type, operand->host,
                                  operand->count, operand->type);
}

static int fetch_both(struct operand* input, struct operand* output) {
    const int error = fetch(input);
    return error ? error : fetch(output);
}

/* Writes the output back unless the work failed, and frees both copies. */
static int finish(int error, struct operand* input, struct operand* output) {
    if (!error && output->allocation) {
        error = MPIR_Localcopy(output->host, output->count, output->type, (void*)output->address,
                               output->count, output->type);
    }
    MPL_free(input->allocation);
    MPL_free(output->allocation);
    return error;
}

int __wrap_MPIR_Reduce_local(const void* in, void* inout, MPI_Aint count, MPI_Datatype type,
                             MPI_Op op) {
    struct operand input = {in, count, type, NULL, NULL};
    struct operand output = {inout, count, type, NULL, NULL};
    int error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Reduce_local(input.host, output.host, count, type, op);
    }
    return finish(error, &input, &output);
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
    struct operand left = {a, 1, type, NULL, NULL};
    struct operand right = {b, 1, type, NULL, NULL};
    const int error = fetch_both(&left, &right);
    if (error) { /* the signature leaves no way to report it, and a guess would be a wrong result */
        MPID_Abort(NULL, error, 1, ucxvmm_last_error());
    }
    const int equal = __real_MPIR_Compare_equal(left.host, right.host, type);
    MPL_free(left.allocation);
    MPL_free(right.allocation);
    return equal;
}

static struct operand external_stream(const void* address, MPI_Aint count, MPI_Datatype type) {
    const MPI_Aint bytes = count == 0 ? 0 : count * MPIR_Typerep_size_external32(type);
    return (struct operand){address, bytes, MPI_BYTE, NULL, NULL};
}

int __wrap_MPIR_Typerep_pack_external(const void* from, MPI_Aint count, MPI_Datatype type, void* to,
                                      MPI_Aint* copied) {
    struct operand input = {from, count, type, NULL, NULL};
    struct operand output = external_stream(to, count, type);
    int error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Typerep_pack_external(input.host, count, type, output.host, copied);
    }
    return finish(error, &input, &output);
}

int __wrap_MPIR_Typerep_unpack_external(const void* from, void* to, MPI_Aint count,
                                        MPI_Datatype type, MPI_Aint* copied) {
    struct operand input = external_stream(from, count, type);
    struct operand output = {to, count, type, NULL, NULL};
    int error = fetch_both(&input, &output);
    if (!error) {
        error = __real_MPIR_Typerep_unpack_external(input.host, output.host, count, type, copied);
    }
    return finish(error, &input, &output);
}
