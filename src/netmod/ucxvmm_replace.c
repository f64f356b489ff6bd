/* MPI_Sendrecv_replace and its nonblocking form, with the outgoing data kept where it is. */
#include "ucxvmm_impl.h"

MPIDI_UCXVMM_HOOK(MPIR_Isendrecv_replace_impl);
MPIDI_UCXVMM_HOOK(MPIR_Sendrecv_replace_impl);

static int take_snapshot(void* address, MPI_Aint count, MPI_Datatype type,
                         ucxvmm_scratch* snapshot) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, type);
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    int error = MPIDI_UCXVMM_inspect(address, count, type, &buffer, &on_gpu);
    /* An eager message would go to the host anyway. */
    const bool beside = on_gpu && bytes > UCXVMM_EAGER_BYTES;
    error = error
                ? error
                : MPIDI_UCXVMM_check(ucxvmm_scratch_take(beside ? &buffer : NULL, bytes, snapshot));
    return error ? error
                 : MPIR_Localcopy(address, count, type, snapshot->data, bytes, MPIDI_UCXVMM_BYTE);
}

int __wrap_MPIR_Sendrecv_replace_impl(void* address, MPI_Aint count, MPI_Datatype type, int to,
                                      int send_tag, int from, int receive_tag, MPIR_Comm* comm,
                                      MPI_Status* status) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, type);
    if (bytes <= UCXVMM_EAGER_BYTES || to == MPI_PROC_NULL || !MPIDI_UCXVMM_gpu_in_use()) {
        return __real_MPIR_Sendrecv_replace_impl(address, count, type, to, send_tag, from,
                                                 receive_tag, comm, status);
    }
    ucxvmm_scratch snapshot = {NULL, NULL};
    int error = take_snapshot(address, count, type, &snapshot);
    error = error ? error
                  : MPIR_Sendrecv_impl(snapshot.data, bytes, MPIDI_UCXVMM_BYTE, to, send_tag,
                                       address, count, type, from, receive_tag, comm, status);
    ucxvmm_scratch_release(&snapshot);
    return error;
}

static int release_snapshot(MPIR_Comm* comm, int tag, void* owner) {
    (void)comm;
    (void)tag;
    ucxvmm_scratch_release(&(ucxvmm_scratch){NULL, owner});
    return MPI_SUCCESS;
}

/* For any memory, because MPICH sends its packed snapshot as if that still had the type's gaps. */
int __wrap_MPIR_Isendrecv_replace_impl(void* address, MPI_Aint count, MPI_Datatype type, int to,
                                       int send_tag, int from, int receive_tag, MPIR_Comm* comm,
                                       MPIR_Request** request) {
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, type);
    if (bytes == 0 || to == MPI_PROC_NULL || from == MPI_PROC_NULL) {
        return __real_MPIR_Isendrecv_replace_impl(address, count, type, to, send_tag, from,
                                                  receive_tag, comm, request);
    }
    ucxvmm_scratch snapshot = {NULL, NULL};
    MPIR_Sched_t steps = MPIR_SCHED_NULL;
    int error = take_snapshot(address, count, type, &snapshot);
    error = error ? error : MPIR_Sched_create(&steps, MPIR_SCHED_KIND_REGULAR);
    error =
        error ? error : MPIR_Sched_pt2pt_recv(address, count, type, receive_tag, from, comm, steps);
    error = error ? error
                  : MPIR_Sched_pt2pt_send(snapshot.data, bytes, MPIDI_UCXVMM_BYTE, send_tag, to,
                                          comm, steps);
    error = error ? error : MPIR_Sched_barrier(steps);
    error = error ? error : MPIR_Sched_cb(release_snapshot, snapshot.owner, steps);
    if (error) {
        ucxvmm_scratch_release(&snapshot);
        return error;
    }
    return MPIR_Sched_start(steps, comm, request);
}
