/* A blocking read or write. ROMIO's driver gets a packed host copy of GPU memory, in pieces, or one
 * in external32. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include "ucxvmm_files.h"

static int call(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    return (access.how == Contig ? call_driver : MPIDI_UCXVMM_call_guarded)(access, AS_GIVEN,
                                                                            status);
}

/* Where only the buffer had gaps, a packed piece has none at either end, and ROMIO's strided call
 * would move it a byte at a time. A strided write locks its bytes, or another rank that sieves
 * across them could put the old ones back, so this one must too. Atomic mode is left to ROMIO. */
static void simplify(struct access* access, ADIO_File file, ADIO_Offset* offset) {
    int contiguous = 0;
    ADIOI_Datatype_iscontig(file->filetype, &contiguous);
    if (access->how == Strided && contiguous && !file->atomicity) {
        access->how = Contig;
        access->locks = !access->reading && file->hints->ds_write != ADIOI_HINT_DISABLE &&
                        ADIO_Feature(file, ADIO_LOCKS);
        *offset = file->disp + *offset * file->etype_size;
    }
}

/* A piece is a whole number of the view's elements. Every rank of a collective call takes part in
 * as many rounds as any needs. A rank of another job may not know to ask. */
static MPI_Aint piece_for(struct access access, ADIO_File file, MPI_Aint bytes, MPI_Aint* rounds) {
    MPIR_Comm* comm = NULL;
    MPIR_Comm_get_ptr(MPIDI_UCXVMM_FROM_PUBLIC(Comm, file->comm), comm);
    if (file->atomicity || (access.how == StridedColl && MPIDI_UCXVMM_has_strangers(comm))) {
        *rounds = 1;
        return bytes;
    }
    const MPI_Aint element = MPL_MAX((MPI_Aint)file->etype_size, 1);
    const MPI_Aint most = access.how == Contig ? CONTIGUOUS_PIECE_BYTES : PIECE_BYTES;
    const MPI_Aint piece = MPL_MAX(most / element, 1) * element;
    *rounds = MPL_MAX((bytes + piece - 1) / piece, 1);
    if (access.how == StridedColl &&
        (MPIDI_UCXVMM_job_has_gpus || MPIDI_UCXVMM_ROMIO_COUNTS_IN_INTS)) {
        MPIDI_UCXVMM_abort_on(
            PMPI_Allreduce(MPI_IN_PLACE, rounds, 1, PUBLIC(AINT), PUBLIC(MAX), file->comm));
    }
    return MPL_MIN(piece, bytes);
}

/* Returns where the access begins in the file. */
static ADIO_Offset lock(struct access access, ADIO_File file, int pointer, ADIO_Offset offset,
                        MPI_Aint bytes) {
    const ADIO_Offset first = pointer == ADIO_INDIVIDUAL ? file->fp_ind : offset;
    if (access.locks) {
        ADIOI_WRITE_LOCK(file, first, SEEK_SET, bytes);
    }
    return first;
}

static void unlock(struct access access, ADIO_File file, ADIO_Offset first, MPI_Aint bytes) {
    if (access.locks) {
        ADIOI_UNLOCK(file, first, SEEK_SET, bytes);
    }
}

struct writer {
    ucxvmm_sink sink;
    ADIO_File file;
    int pointer;
    ADIO_Offset offset;
    int error;
};

static bool write_piece(ucxvmm_sink* sink, const void* bytes, int64_t size) {
    struct writer* self = (struct writer*)sink;
    MPI_Status status;
    ADIOI_GEN_WriteContig(self->file, bytes, size, PUBLIC(BYTE), self->pointer, self->offset,
                          &status, &self->error);
    self->offset += size;
    return !self->error;
}

/* The generic driver only calls pwrite, and loses nothing by pieces as short as the pinned staging
 * has. Others may lock or go to a server for each. */
static bool writes_from_staging(struct access access, ADIO_File file) {
    return access.how == Contig && !access.reading && !file->atomicity &&
           driver_of(file)->ADIOI_xxx_WriteContig == ADIOI_GEN_WriteContig;
}

static int write_from_staging(struct access access, ADIO_File file, const ucxvmm_buffer* whole,
                              MPI_Aint bytes, int pointer, ADIO_Offset offset) {
    struct writer writer = {{write_piece}, file, pointer, offset, MPI_SUCCESS};
    const ADIO_Offset first = lock(access, file, pointer, offset, bytes);
    const int error = MPIDI_UCXVMM_check(ucxvmm_drain(whole, &writer.sink));
    unlock(access, file, first, bytes);
    return writer.error ? writer.error : error;
}

/* Moves the bytes of `whole` from `done` on that `host` has room for, and sets that to how many
 * moved. A read may meet the end of the file, of which only a contiguous one tells. */
static int move_piece(struct access access, ADIO_File file, const ucxvmm_buffer* whole,
                      MPI_Aint done, ucxvmm_buffer* host, int pointer, ADIO_Offset offset) {
    int error = MPI_SUCCESS;
    if (host->count > 0 && !access.reading) {
        error = MPIDI_UCXVMM_check(ucxvmm_copy(whole, done, host, 0, host->count));
    } else if (host->count > 0 && access.how != Contig) {
        memset((void*)host->address, 0, (size_t)host->count);
    }
    MPI_Status status = {0};
    int failure = MPI_SUCCESS;
    if (!error && host->count > 0) {
        offset += access.how == Contig ? done : done / file->etype_size;
        const ADIO_Offset first = lock(access, file, pointer, offset, host->count);
        failure = call(access, file, (void*)host->address, host->count, PUBLIC(BYTE), pointer,
                       offset, &status);
        unlock(access, file, first, host->count);
    } else if (access.how == StridedColl) {
        failure = call(access, file, &status, 0, PUBLIC(BYTE), ADIO_EXPLICIT_OFFSET, 0, &status);
    }
    error = error ? error : failure;
    host->count = error ? 0 : MPL_MIN(host->count, (MPI_Aint)MPIR_STATUS_GET_COUNT(status));
    return access.reading && host->count > 0
               ? MPIDI_UCXVMM_check(ucxvmm_copy(host, 0, whole, done, host->count))
               : error;
}

static int in_pieces(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    const MPI_Datatype own_type = MPIDI_UCXVMM_internal_type(type);
    ucxvmm_buffer whole;
    bool on_gpu = false;
    int error = MPIDI_UCXVMM_inspect(address, count, own_type, &whole, &on_gpu);
    const bool staged = error || on_gpu || overflows(access, count, own_type);
    MPI_Aint left = !error && staged ? MPIDI_UCXVMM_size(count, own_type) : 0;
    if (left > 0) {
        simplify(&access, file, &offset);
    }
    if (left > 0 && writes_from_staging(access, file)) {
        error = write_from_staging(access, file, &whole, left, pointer, offset);
        hand_status(error ? 0 : left, status);
        return error;
    }
    MPI_Aint rounds = 0;
    const MPI_Aint piece = piece_for(access, file, left, &rounds);
    void* memory = NULL;
    if (!staged) {
        error = call(access, AS_GIVEN, status);
        --rounds;
    } else if (!error) {
        error = MPIDI_UCXVMM_host_bytes(piece, &memory);
    }
    MPI_Aint done = 0;
    for (; rounds > 0; --rounds) {
        const MPI_Aint size = error || !memory ? 0 : MPL_MIN(piece, left);
        ucxvmm_buffer host = MPIDI_UCXVMM_bytes(memory, size);
        const int failure = move_piece(access, file, &whole, done, &host, pointer, offset);
        error = error ? error : failure;
        done += host.count;
        left = host.count < size ? 0 : left - size;
    }
    MPL_free(memory);
    if (staged) {
        hand_status(error ? 0 : done, status);
    }
    return error;
}

/* The status counts the bytes of the buffer, and not those of the file. */
static int in_external32(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    const MPI_Datatype own_type = MPIDI_UCXVMM_internal_type(type);
    MPI_Aint bytes = MPIDI_UCXVMM_external_size(count, own_type);
    void* host = NULL;
    int error = access.reading ? MPIDI_UCXVMM_host_bytes(bytes, &host)
                               : MPIDI_UCXVMM_to_external(address, count, own_type, &host);
    MPI_Status moved = {0};
    if (!error && bytes > 0) {
        simplify(&access, file, &offset);
        const ADIO_Offset first = lock(access, file, pointer, offset, bytes);
        error = in_pieces(access, file, host, bytes, PUBLIC(BYTE), pointer, offset, &moved);
        unlock(access, file, first, bytes);
    } else if (access.how == StridedColl) {
        const int failure =
            in_pieces(access, file, &moved, 0, PUBLIC(BYTE), ADIO_EXPLICIT_OFFSET, 0, &moved);
        error = error ? error : failure;
    }
    if (!error && access.reading) {
        bytes = MPL_MIN(bytes, (MPI_Aint)MPIR_STATUS_GET_COUNT(moved));
        error = MPIDI_UCXVMM_from_external(host, &bytes, address, count, own_type);
    } else {
        bytes = MPIDI_UCXVMM_size(count, own_type);
    }
    MPL_free(host);
    hand_status(error ? 0 : bytes, status);
    return error;
}

int MPIDI_UCXVMM_access_file(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    if (access.how == StridedColl) {
        MPIDI_UCXVMM_finish_file_collectives(file);
    }
    return (converts(file, type) ? in_external32 : in_pieces)(access, AS_GIVEN, status);
}

#endif
