/* MPI-IO on GPU memory. Every read and write of ROMIO's ends in the table of its file system's
 * driver. A file gets a table of ours, which gives the driver a packed host copy, in pieces, or
 * one in external32. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include <pthread.h>

#include "ucxvmm_romio.h"

#define PUBLIC MPIDI_UCXVMM_PUBLIC

MPIDI_UCXVMM_HOOK(ADIO_Open);

struct table {
    ADIOI_Fns ours;
    ADIOI_Fns* driver;
    struct table* next;
};

static const ADIOI_Fns* driver_of(ADIO_File file) {
    return ((const struct table*)file->fns)->driver;
}

static void hand_status(MPI_Count bytes, MPI_Status* status) {
    if (status && status != MPI_STATUS_IGNORE) {
        MPIR_STATUS_SET_COUNT(*status, bytes);
        MPIR_STATUS_SET_CANCEL_BIT(*status, false);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): Address is a type */

#define PARAMETERS(Address)                                                              \
    ADIO_File file, Address address, MPI_Aint count, PUBLIC(Datatype) type, int pointer, \
        ADIO_Offset offset
#define AS_GIVEN file, address, count, type, pointer, offset

/* A contiguous access needs no long pieces to be efficient, and short ones stay in the CPU's cache.
 */
enum { PIECE_BYTES = 16 << 20, CONTIGUOUS_PIECE_BYTES = 4 << 20 };

struct access {
    enum { Contig, Strided, StridedColl } how; /* ROMIO's names */
    bool reading;
    bool locks;
};

static void call(struct access access, PARAMETERS(void*), ADIO_Status* status, int* error) {
    const ADIOI_Fns* driver = driver_of(file);
    if (access.reading) {
        (access.how == Contig    ? driver->ADIOI_xxx_ReadContig
         : access.how == Strided ? driver->ADIOI_xxx_ReadStrided
                                 : driver->ADIOI_xxx_ReadStridedColl)(AS_GIVEN, status, error);
    } else {
        (access.how == Contig    ? driver->ADIOI_xxx_WriteContig
         : access.how == Strided ? driver->ADIOI_xxx_WriteStrided
                                 : driver->ADIOI_xxx_WriteStridedColl)(AS_GIVEN, status, error);
    }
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

/* ROMIO's collectives may miscount so much of a host buffer with gaps, so it is packed too. */
static bool overflows(struct access access, MPI_Aint count, MPI_Datatype type) {
    int contiguous = 0;
    MPIR_Datatype_is_contig(type, &contiguous);
    return MPIDI_UCXVMM_ROMIO_COUNTS_IN_INTS && access.how == StridedColl &&
           MPIDI_UCXVMM_size(count, type) > INT_MAX && !contiguous;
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
        call(access, file, (void*)host->address, host->count, PUBLIC(BYTE), pointer, offset,
             &status, &failure);
        unlock(access, file, first, host->count);
    } else if (access.how == StridedColl) {
        call(access, file, &status, 0, PUBLIC(BYTE), ADIO_EXPLICIT_OFFSET, 0, &status, &failure);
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
        call(access, AS_GIVEN, status, &error);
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

/* A driver calls the table too, with bytes that have been converted. */
static bool converts(ADIO_File file, PUBLIC(Datatype) type) {
    return file->is_external32 && type != PUBLIC(BYTE);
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

static int move_now(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    return (converts(file, type) ? in_external32 : in_pieces)(access, AS_GIVEN, status);
}

/* ---- Nonblocking calls ---- */

struct staged {
    bool reading;
    void* address;
    MPI_Aint count;
    MPI_Datatype type; /* by MPICH's own name for it */
    void* host;
    MPI_Aint bytes; /* 0 after a failure: the call is still made, as it may be collective */
    MPI_Aint moved; /* what the status counts besides those */
    int error;
    MPI_Status status;
    PUBLIC(Request) inner; /* ROMIO's */
    PUBLIC(Request) outer; /* the program's */
};

/* Nothing would start a later piece while the program computes, so what takes several moves at
 * once. So does a strided access, which ROMIO makes at once too, and one in external32. A
 * collective read must not wait for other ranks, so it moves alone, and then takes part with no
 * data. A collective write cannot: alone, it would race with the ranks that sieve, and need locks
 * that the file system may lack. */
static bool moves_at_once(struct access access, ADIO_File file, MPI_Aint bytes, bool external) {
    if (access.how == StridedColl && !access.reading) {
        return false;
    }
    return external || (!file->atomicity && (bytes > PIECE_BYTES || access.how == Strided));
}

/* Returns false for the program's host memory, which needs no copy. */
static bool stage(struct staged* self, struct access access, PARAMETERS(void*)) {
    const bool reading = access.reading;
    const MPI_Datatype own_type = MPIDI_UCXVMM_internal_type(type);
    *self =
        (struct staged){.reading = reading, .address = address, .count = count, .type = own_type};
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    self->error = MPIDI_UCXVMM_inspect(address, count, own_type, &buffer, &on_gpu);
    const bool external = converts(file, type);
    if (!self->error && !on_gpu && !external && !overflows(access, count, own_type)) {
        return false;
    }
    MPI_Aint bytes = MPIDI_UCXVMM_size(count, own_type);
    if (!self->error && moves_at_once(access, file, bytes, external)) {
        access.how = access.how == Contig ? Contig : Strided;
        if (!file->is_open) { /* under the hint romio_no_indep_rw */
            ADIO_ImmediateOpen(file, &self->error);
        }
        self->error = self->error ? self->error : move_now(access, AS_GIVEN, &self->status);
        self->moved = MPIR_STATUS_GET_COUNT(self->status);
        bytes = 0;
    } else if (!self->error && external) {
        self->error = MPIDI_UCXVMM_to_external(address, count, own_type, &self->host);
        const MPI_Aint in_file = MPIDI_UCXVMM_external_size(count, own_type);
        self->moved = bytes - in_file;
        bytes = in_file;
    } else if (!self->error) {
        self->error = reading ? MPIDI_UCXVMM_host_bytes(bytes, &self->host)
                              : MPIDI_UCXVMM_pack_to_host(address, count, own_type, &self->host);
    }
    self->bytes = self->error ? 0 : bytes;
    MPIR_Datatype_add_ref_if_not_builtin(own_type);
    return true;
}

/* Takes the driver's error, and returns the call's. A read may have met the end of the file. */
static int unstage(struct staged* self, int error) {
    self->error = self->error ? self->error : error;
    const MPI_Aint bytes = MPL_MIN(self->bytes, (MPI_Aint)MPIR_STATUS_GET_COUNT(self->status));
    self->moved += bytes;
    if (!self->error && self->reading && bytes > 0) {
        self->error = MPIDI_UCXVMM_copy(self->host, bytes, MPIDI_UCXVMM_BYTE, self->address,
                                        self->count, self->type);
    }
    MPL_free(self->host);
    MPIR_Datatype_release_if_not_builtin(self->type);
    return self->error;
}

/* A nonblocking collective moves when its request is polled, so ours polls ROMIO's. */
static int poll_request(void* argument, MPI_Status* status) {
    (void)status;
    struct staged* self = argument;
    if (self->inner == PUBLIC(REQUEST_NULL)) {
        return MPI_SUCCESS;
    }
    int over = 0;
    const int error = PMPI_Test(&self->inner, &over, &self->status);
    if (!over && !error) {
        return MPI_SUCCESS;
    }
    self->inner = PUBLIC(REQUEST_NULL);
    unstage(self, error);
    return PMPI_Grequest_complete(self->outer);
}

static int wait_for_requests(int count, void** arguments, double timeout, MPI_Status* status) {
    (void)timeout;
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; ++i) {
        while (!error && ((struct staged*)arguments[i])->inner != PUBLIC(REQUEST_NULL)) {
            error = poll_request(arguments[i], status);
        }
    }
    return error;
}

static int query_request(void* argument, MPI_Status* status) {
    const struct staged* self = argument;
    hand_status(self->error ? 0 : self->moved, status);
    /* NOLINTNEXTLINE(clang-analyzer-core.FixedAddressDereference): MPICH passes a real one */
    status->MPI_SOURCE = status->MPI_TAG = MPI_UNDEFINED;
    return self->error;
}

static int free_request(void* argument) {
    MPL_free(argument);
    return MPI_SUCCESS;
}

static int cancel_request(void* argument, int complete) {
    (void)argument;
    (void)complete;
    return MPI_SUCCESS;
}

static int follow(const struct staged* started, PUBLIC(Request) * request) {
    struct staged* self = MPL_malloc(sizeof(*self), MPL_MEM_IO);
    if (!self) { /* ROMIO is at work on the copy */
        MPIDI_UCXVMM_abort(MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a request"));
    }
    *self = *started;
    const int error = PMPIX_Grequest_start(query_request, free_request, cancel_request,
                                           poll_request, wait_for_requests, self, &self->outer);
    *request = self->outer;
    return error;
}

/* ROMIO's nonblocking collectives go on using a type that the program may free. */
static int keep_type(struct staged* self, PUBLIC(Request) * request) {
    if (HANDLE_IS_BUILTIN(self->type)) {
        return MPI_SUCCESS;
    }
    self->reading = false; /* there is no copy to unpack */
    self->bytes = MPIDI_UCXVMM_size(self->count, self->type);
    self->inner = *request;
    MPIR_Datatype_add_ref_if_not_builtin(self->type);
    return follow(self, request);
}

#define BLOCKING(Name, reading, Address, How)                                                      \
    static void Name(PARAMETERS(Address), ADIO_Status* status, int* error) {                       \
        *error = move_now((struct access){How, reading, false}, file, (void*)address, count, type, \
                          pointer, offset, status);                                                \
    }

#define NONBLOCKING(Name, reading, Address, How)                                               \
    static void Name(PARAMETERS(Address), ADIO_Request* request, int* error) {                 \
        struct staged staged;                                                                  \
        if (!stage(&staged, (struct access){How, reading, false}, file, (void*)address, count, \
                   type, pointer, offset)) {                                                   \
            driver_of(file)->ADIOI_xxx_##Name(AS_GIVEN, request, error);                       \
            if (How == StridedColl && !*error) {                                               \
                *error = keep_type(&staged, request);                                          \
            }                                                                                  \
            return;                                                                            \
        }                                                                                      \
        *error = MPI_SUCCESS;                                                                  \
        driver_of(file)->ADIOI_xxx_##Name(file, staged.host, staged.bytes, PUBLIC(BYTE),       \
                                          staged.bytes > 0 ? pointer : ADIO_EXPLICIT_OFFSET,   \
                                          staged.bytes > 0 ? offset : 0, request, error);      \
        staged.inner = *request;                                                               \
        *error = *error ? unstage(&staged, *error) : follow(&staged, request);                 \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define FOR_EACH_ACCESS(X) X(Contig) X(Strided) X(StridedColl)

#define DEFINE(How)                               \
    BLOCKING(Read##How, true, void*, How)         \
    BLOCKING(Write##How, false, const void*, How) \
    NONBLOCKING(Iread##How, true, void*, How)     \
    NONBLOCKING(Iwrite##How, false, const void*, How)

#define INSTALL(How)                               \
    table->ours.ADIOI_xxx_Read##How = Read##How;   \
    table->ours.ADIOI_xxx_Write##How = Write##How; \
    table->ours.ADIOI_xxx_Iread##How = Iread##How; \
    table->ours.ADIOI_xxx_Iwrite##How = Iwrite##How;

FOR_EACH_ACCESS(DEFINE)

/* One for each driver, kept for good. ROMIO opens a file's shared pointer with the file's table. */
static ADIOI_Fns* table_for(ADIOI_Fns* driver) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct table* tables;
    pthread_mutex_lock(&mutex);
    struct table* table = tables;
    while (table && table->driver != driver && &table->ours != driver) {
        table = table->next;
    }
    if (!table) {
        table = MPL_direct_malloc(sizeof(*table));
        if (!table) {
            MPIDI_UCXVMM_abort(MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a file"));
        }
        *table = (struct table){*driver, driver, tables};
        FOR_EACH_ACCESS(INSTALL)
        tables = table;
    }
    pthread_mutex_unlock(&mutex);
    return &table->ours;
}

MPI_File __wrap_ADIO_Open(PUBLIC(Comm) given, PUBLIC(Comm) comm, const char* name, int file_system,
                          ADIOI_Fns* driver, int mode, ADIO_Offset displacement,
                          PUBLIC(Datatype) element, PUBLIC(Datatype) view, PUBLIC(Info) info,
                          int permissions, int* error) {
    return __real_ADIO_Open(given, comm, name, file_system, table_for(driver), mode, displacement,
                            element, view, info, permissions, error);
}

#endif
