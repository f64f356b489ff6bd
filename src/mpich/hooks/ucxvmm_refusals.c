/* Calls in which MPICH would touch GPU memory with the CPU, beyond the reach of any hook. */
#include "ucxvmm_impl.h"

static int check_send_buffer(void* address, MPI_Aint size) {
    if (address == MPI_BUFFER_AUTOMATIC) {
        return MPI_SUCCESS;
    }
    bool reached = true;
    const int error = MPIDI_UCXVMM_cpu_reaches(address, size, MPIDI_UCXVMM_BYTE, &reached);
    return error || reached
               ? error
               : MPIDI_UCXVMM_error(UCXVMM_ERR_BUFFER,
                                    "MPI_Buffer_attach needs host memory, and this is GPU memory. "
                                    "The data given to MPI_Bsend may be on a GPU");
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
