/* A contiguous read or write by POSIX's asynchronous calls, or at once where the driver does
 * without them. ROMIO's own would wait for ever after an error, take a transfer that the system
 * cuts short for a whole one, or count in an int. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include "ucxvmm_files.h"

#ifdef ROMIO_HAVE_WORKING_AIO

#include <aio.h>

struct asynchronous {
    struct transfer transfer;
    struct aiocb rest;
    bool reading;
    bool at_once;
    bool submitted;
    struct ADIOI_FileD file; /* a copy, as another thread may be using the file */
};

/* The C library refuses when it cannot start a thread. */
static void submit_rest(struct asynchronous* self) {
    if (self->rest.aio_nbytes == 0) {
        return;
    }
    self->submitted = !self->at_once && (self->reading ? aio_read : aio_write)(&self->rest) == 0;
    if (!self->submitted) {
        MPI_Status status = {0};
        self->transfer.error =
            call_driver((struct access){Contig, self->reading, false}, &self->file,
                        (void*)self->rest.aio_buf, (MPI_Aint)self->rest.aio_nbytes, PUBLIC(BYTE),
                        ADIO_EXPLICIT_OFFSET, self->rest.aio_offset, &status);
        self->transfer.bytes += MPIR_STATUS_GET_COUNT(status);
    }
}

static bool advance(struct transfer* transfer) {
    struct asynchronous* self = (struct asynchronous*)transfer;
    if (!self->submitted) {
        return true;
    }
    const int number = aio_error(&self->rest);
    if (number == EINPROGRESS) {
        return false;
    }
    const ssize_t moved = aio_return(&self->rest);
    self->submitted = false;
    if (number != 0) {
        transfer->error = ADIOI_Err_create_code(self->reading ? "aio_read" : "aio_write",
                                                self->file.filename, number);
    } else if (moved > 0) { /* or else a read has met the end of the file */
        transfer->bytes += moved;
        self->rest.aio_buf = (volatile char*)self->rest.aio_buf + moved;
        self->rest.aio_offset += moved;
        self->rest.aio_nbytes -= (size_t)moved;
        submit_rest(self);
    }
    return !self->submitted;
}

struct transfer* MPIDI_UCXVMM_start_aio(bool reading, PARAMETERS(void*)) {
    const ADIOI_Fns* driver = driver_of(file);
    const bool at_once = driver->ADIOI_xxx_IreadContig == ADIOI_FAKE_IreadContig;
    if (!at_once && driver->ADIOI_xxx_IreadContig != ADIOI_GEN_IreadContig) {
        return NULL;
    }
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, MPIDI_UCXVMM_internal_type(type));
    if (pointer == ADIO_INDIVIDUAL) {
        offset = file->fp_ind;
        file->fp_ind += bytes;
    }
    struct asynchronous* self = allocate_or_abort(sizeof(*self));
    self->transfer.advance = advance;
    self->rest = (struct aiocb){.aio_fildes = file->fd_sys,
                                .aio_buf = address,
                                .aio_nbytes = (size_t)bytes,
                                .aio_offset = offset,
                                .aio_sigevent.sigev_notify = SIGEV_NONE};
    self->reading = reading;
    self->at_once = at_once;
    file->fp_sys_posn = -1;
    self->file = *file;
    if (!reading) {
        file->dirty_write = 1; /* or MPI_File_sync would do nothing */
    }
    submit_rest(self);
    return &self->transfer;
}

#else

struct transfer* MPIDI_UCXVMM_start_aio(bool reading, PARAMETERS(void*)) {
    return NULL;
}

#endif
#endif
