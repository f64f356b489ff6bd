/* Shared by the files of the glue. */
#ifndef UCXVMM_IMPL_H_INCLUDED
#define UCXVMM_IMPL_H_INCLUDED

#include "mpidimpl.h"

#include "ucxvmm/netmod.h"

/* Declares the two names that the linker's --wrap gives to a function of MPICH. */
#define MPIDI_UCXVMM_HOOK(name)     \
    __typeof__(name) __real_##name; \
    __typeof__(name) __wrap_##name

/* The MPI error for a code of the library. A null cause stands for ucxvmm_last_error(). */
int MPIDI_UCXVMM_error(ucxvmm_code code, const char* cause);

static inline int MPIDI_UCXVMM_check(ucxvmm_code code) {
    return code == UCXVMM_OK ? MPI_SUCCESS : MPIDI_UCXVMM_error(code, NULL);
}

static inline bool MPIDI_UCXVMM_gpu_in_use(void) {
    return MPIR_CVAR_ENABLE_GPU && ucxvmm_gpu_in_use();
}

static inline MPI_Aint MPIDI_UCXVMM_size(MPI_Aint count, MPI_Datatype type) {
    if (count == 0) { /* the type may then be MPI_DATATYPE_NULL */
        return 0;
    }
    MPI_Aint size = 0;
    MPIR_Datatype_get_size_macro(type, size);
    return count * size;
}

static inline ucxvmm_buffer MPIDI_UCXVMM_bytes(const void* address, MPI_Aint bytes) {
    return (ucxvmm_buffer){address, bytes, {.size = 1, .extent = 1}};
}

/* Describes a buffer to the library, compiling its type on first use. */
int MPIDI_UCXVMM_describe(const void* address, MPI_Aint count, MPI_Datatype type,
                          ucxvmm_buffer* buffer);

/* Describes a buffer and tells whether it touches GPU memory. Does neither while CUDA is idle. */
int MPIDI_UCXVMM_inspect(const void* address, MPI_Aint count, MPI_Datatype type,
                         ucxvmm_buffer* buffer, bool* on_gpu);

void MPIDI_UCXVMM_complete(ucxvmm_operation* operation, const ucxvmm_result* result);

/* Set by a hook when it runs, so that start-up can tell that the linker made them. */
extern bool MPIDI_UCXVMM_hooks_seen;

#endif
