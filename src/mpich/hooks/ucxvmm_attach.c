/* Buffers for MPI_Bsend. MPICH keeps its lists in them, so host memory stands in for a GPU's. */
#include "ucxvmm_impl.h"

/* MPICH frees its record whenever the buffer is detached, so the two are one allocation. */
struct stand_in {
    MPII_BsendBuffer record;
    max_align_t bytes[];
};

/* Leaves `*made` null for memory that the CPU reaches. */
static int make_stand_in(void* address, MPI_Aint size, struct stand_in** made) {
    bool reached = true;
    const int error = address == MPI_BUFFER_AUTOMATIC
                          ? MPI_SUCCESS
                          : MPIDI_UCXVMM_cpu_reaches(address, size, MPIDI_UCXVMM_BYTE, &reached);
    return error || reached
               ? error
               : MPIDI_UCXVMM_host_bytes((MPI_Aint)sizeof(**made) + size, (void**)made);
}

static int adopt(int error, struct stand_in* made, void* address, MPII_BsendBuffer** record) {
    if (error || !made) {
        MPL_free(made);
        return error;
    }
    MPID_THREAD_CS_ENTER(VCI, MPIR_THREAD_VCI_BSEND_MUTEX);
    made->record = **record;
    made->record.u.user.origbuffer = address;
    MPL_free(*record);
    *record = &made->record;
    MPID_THREAD_CS_EXIT(VCI, MPIR_THREAD_VCI_BSEND_MUTEX);
    return MPI_SUCCESS;
}

MPIDI_UCXVMM_HOOK(MPIR_Buffer_attach_impl);
MPIDI_UCXVMM_HOOK(MPIR_Comm_attach_buffer_impl);
MPIDI_UCXVMM_HOOK(MPIR_Session_attach_buffer_impl);

int __wrap_MPIR_Buffer_attach_impl(void* address, MPI_Aint size) {
    struct stand_in* made = NULL;
    int error = make_stand_in(address, size, &made);
    error = error ? error : __real_MPIR_Buffer_attach_impl(made ? made->bytes : address, size);
    return adopt(error, made, address, &MPIR_Process.bsendbuffer);
}

int __wrap_MPIR_Comm_attach_buffer_impl(MPIR_Comm* comm, void* address, MPI_Aint size) {
    struct stand_in* made = NULL;
    int error = make_stand_in(address, size, &made);
    error = error ? error
                  : __real_MPIR_Comm_attach_buffer_impl(comm, made ? made->bytes : address, size);
    return adopt(error, made, address, &comm->bsendbuffer);
}

int __wrap_MPIR_Session_attach_buffer_impl(MPIR_Session* session, void* address, MPI_Aint size) {
    struct stand_in* made = NULL;
    int error = make_stand_in(address, size, &made);
    error =
        error ? error
              : __real_MPIR_Session_attach_buffer_impl(session, made ? made->bytes : address, size);
    return adopt(error, made, address, &session->bsendbuffer);
}
