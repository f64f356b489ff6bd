/* A strided or collective call makes contiguous ones. If one of those fails, ROMIO would keep its
 * lock on the file, leave an exchange in which other ranks then wait, or forget the error. So it is
 * not told, and the error is returned at the end. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include "ucxvmm_files.h"

/* After a failed read, a write around gaps would put wrong bytes into them, so nothing more moves.
 */
static int keep_error(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    struct guard* guard = (struct guard*)file->fns;
    guard->moved_alone |= address == guard->address;
    if (!guard->error) {
        const int error = call_driver(access, AS_GIVEN, status); /* may come here again */
        guard->error = guard->error ? guard->error : error;
    }
    if (guard->error) {
        hand_status(MPIDI_UCXVMM_size(count, MPIDI_UCXVMM_internal_type(type)), status);
    }
    return MPI_SUCCESS;
}

static int keep_error_and_complete(struct access access, PARAMETERS(void*), ADIO_Request* request) {
    MPI_Status status = {0};
    int error = keep_error(access, AS_GIVEN, &status);
    MPIO_Completed_request_create(&file, MPIR_STATUS_GET_COUNT(status), &error, request);
    return error;
}

DEFINE_ENTRIES(Contig, keep_error, keep_error_and_complete)
DEFINE_ENTRIES(Strided, keep_error, keep_error_and_complete)

void MPIDI_UCXVMM_stand_guard(struct guard* guard, ADIO_File file, const void* address) {
    *guard = (struct guard){.table = *(const struct table*)file->fns, .address = address};
    INSTALL_ENTRIES(Contig, guard->table.ours);
    INSTALL_ENTRIES(Strided, guard->table.ours);
    file->fns = &guard->table.ours;
}

int MPIDI_UCXVMM_agreed_error(int own, int highest_class) {
    return own || highest_class == MPI_SUCCESS
               ? own
               : MPIDI_UCXVMM_error_of_class(highest_class,
                                             "another rank could not read or write the file");
}

int MPIDI_UCXVMM_call_guarded(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    ADIOI_Fns* table = file->fns;
    struct guard guard;
    MPIDI_UCXVMM_stand_guard(&guard, file, address);
    int error = call_driver(access, AS_GIVEN, status);
    file->fns = table;
    error = guard.error ? guard.error : error;
    int highest_class = MPIR_ERR_GET_CLASS(error);
    if (access.how == StridedColl) {
        MPIDI_UCXVMM_abort_on(
            PMPI_Allreduce(MPI_IN_PLACE, &highest_class, 1, PUBLIC(INT), PUBLIC(MAX), file->comm));
    }
    return MPIDI_UCXVMM_agreed_error(error, highest_class);
}

#endif
