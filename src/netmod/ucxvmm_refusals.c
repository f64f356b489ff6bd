/* Calls in which MPICH would touch GPU memory with the CPU, beyond the reach of any hook. */
#include "ucxvmm_impl.h"

static int refuse_gpu(const void* address, MPI_Aint count, MPI_Datatype type, const char* cause) {
    bool reached = true;
    const int error = MPIDI_UCXVMM_cpu_reaches(address, count, type, &reached);
    return !error && !reached ? MPIDI_UCXVMM_error(UCXVMM_ERR_BUFFER, cause) : error;
}

static int check_send_buffer(void* address, MPI_Aint size) {
    if (address == MPI_BUFFER_AUTOMATIC) {
        return MPI_SUCCESS;
    }
    return refuse_gpu(address, size, MPIDI_UCXVMM_BYTE,
                      "MPI_Buffer_attach needs host memory, and this is GPU memory. The "
                      "data given to MPI_Bsend may be on a GPU");
}

MPIDI_UCXVMM_HOOK(MPIR_Buffer_attach_impl);
MPIDI_UCXVMM_HOOK(MPIR_Comm_attach_buffer_impl);
MPIDI_UCXVMM_HOOK(MPIR_Session_attach_buffer_impl);

int __wrap_MPIR_Buffer_attach_impl(void* address, MPI_Aint size) {
    const int error = check_send_buffer(address, size);
    return error ? error : __real_MPIR_Buffer_attach_impl(address, size);
}

int __wrap_MPIR_Comm_attach_buffer_impl(MPIR_Comm* comm, void* address, MPI_Aint size) {
    const int error = check_send_buffer(address, size);
    return error ? error : __real_MPIR_Comm_attach_buffer_impl(comm, address, size);
}

int __wrap_MPIR_Session_attach_buffer_impl(MPIR_Session* session, void* address, MPI_Aint size) {
    const int error = check_send_buffer(address, size);
    return error ? error : __real_MPIR_Session_attach_buffer_impl(session, address, size);
}

#ifdef HAVE_ROMIO

/* ROMIO's own MPI_File_* names are weak, so these replace them. Bad arguments are its to report. */
static int check_file_buffer(const void* address, MPI_Count count, MPI_Datatype type) {
    if (count <= 0 || type == MPI_DATATYPE_NULL || HANDLE_GET_MPI_KIND(type) != MPIR_DATATYPE) {
        return MPI_SUCCESS;
    }
    MPIDI_UCXVMM_MAKE_INTERNAL(type);
    return refuse_gpu(address, count, type,
                      "MPI-IO cannot use GPU memory. Copy the data to the host, "
                      "with MPI_Pack or cudaMemcpy");
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, lists and statements */

/* A refused call is still made, with no data, since it may be collective. `finish` ends that. */
#define GUARD(name, Count, Address, head, head_arguments, tail, tail_arguments, finish)      \
    int MPI_File_##name(MPIDI_UCXVMM_LIST head, Address address, Count count,                \
                        MPI_Datatype type MPIDI_UCXVMM_LIST tail) {                          \
        const int refusal = check_file_buffer(address, count, type);                         \
        const int error =                                                                    \
            PMPI_File_##name(MPIDI_UCXVMM_LIST head_arguments, address, refusal ? 0 : count, \
                             type MPIDI_UCXVMM_LIST tail_arguments);                         \
        if (error || !refusal) {                                                             \
            return error;                                                                    \
        }                                                                                    \
        finish;                                                                              \
        PMPI_File_call_errhandler(file, refusal);                                            \
        return refusal;                                                                      \
    }

#define GUARD_COUNTS(name, ...)   \
    GUARD(name, int, __VA_ARGS__) \
    GUARD(name##_c, MPI_Count, __VA_ARGS__)

#define GUARD_BLOCKING(name, ...) \
    GUARD_COUNTS(name, __VA_ARGS__, (, MPI_Status * status), (, status), (void)0)
#define GUARD_NONBLOCKING(name, ...)                                           \
    GUARD_COUNTS(i##name, __VA_ARGS__, (, MPI_Request * request), (, request), \
                 PMPI_Wait(request, MPI_STATUS_IGNORE))
#define GUARD_SPLIT(name, ...)                      \
    GUARD_COUNTS(name##_begin, __VA_ARGS__, (), (), \
                 PMPI_File_##name##_end(file, NULL, MPI_STATUS_IGNORE))

#define GUARD_FAMILY(name, ...)                \
    GUARD_BLOCKING(name, __VA_ARGS__)          \
    GUARD_BLOCKING(name##_all, __VA_ARGS__)    \
    GUARD_NONBLOCKING(name, __VA_ARGS__)       \
    GUARD_NONBLOCKING(name##_all, __VA_ARGS__) \
    GUARD_SPLIT(name##_all, __VA_ARGS__)

#define GUARD_DIRECTION(verb, Address)                                                   \
    GUARD_FAMILY(verb, Address, (MPI_File file), (file))                                 \
    GUARD_FAMILY(verb##_at, Address, (MPI_File file, MPI_Offset offset), (file, offset)) \
    GUARD_BLOCKING(verb##_shared, Address, (MPI_File file), (file))                      \
    GUARD_NONBLOCKING(verb##_shared, Address, (MPI_File file), (file))                   \
    GUARD_BLOCKING(verb##_ordered, Address, (MPI_File file), (file))                     \
    GUARD_SPLIT(verb##_ordered, Address, (MPI_File file), (file))

/* NOLINTEND(bugprone-macro-parentheses) */

GUARD_DIRECTION(read, void*)
GUARD_DIRECTION(write, const void*)

#endif
