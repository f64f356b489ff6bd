/* Shared by the files for MPI-IO's reads and writes. */
#ifndef UCXVMM_FILES_H_INCLUDED
#define UCXVMM_FILES_H_INCLUDED

#include "ucxvmm_impl.h"
#include "ucxvmm_romio.h"

#define PUBLIC MPIDI_UCXVMM_PUBLIC

/* NOLINTBEGIN(bugprone-macro-parentheses): Address is a type */
#define PARAMETERS(Address)                                                              \
    ADIO_File file, Address address, MPI_Aint count, PUBLIC(Datatype) type, int pointer, \
        ADIO_Offset offset
/* NOLINTEND(bugprone-macro-parentheses) */
#define AS_GIVEN file, address, count, type, pointer, offset

/* A contiguous access needs no long pieces to be efficient, and short ones stay in the CPU's cache.
 */
enum { PIECE_BYTES = 16 << 20, CONTIGUOUS_PIECE_BYTES = 4 << 20 };

struct access {
    enum { Contig, Strided, StridedColl } how; /* ROMIO's names */
    bool reading;
    bool locks;
};

struct table {
    ADIOI_Fns ours;
    ADIOI_Fns* driver;
    struct table* next;
};

static inline const ADIOI_Fns* driver_of(ADIO_File file) {
    return ((const struct table*)file->fns)->driver;
}

static inline void hand_status(MPI_Count bytes, MPI_Status* status) {
    if (status && status != MPI_STATUS_IGNORE) {
        MPIR_STATUS_SET_COUNT(*status, bytes);
        MPIR_STATUS_SET_CANCEL_BIT(*status, false);
    }
}

/* ROMIO's collectives may miscount so much of a host buffer with gaps, so it is packed too. */
static inline bool overflows(struct access access, MPI_Aint count, MPI_Datatype type) {
    int contiguous = 0;
    MPIR_Datatype_is_contig(type, &contiguous);
    return MPIDI_UCXVMM_ROMIO_COUNTS_IN_INTS && access.how == StridedColl &&
           MPIDI_UCXVMM_size(count, type) > INT_MAX && !contiguous;
}

/* A driver calls the table too, with bytes that have been converted. */
static inline bool converts(ADIO_File file, PUBLIC(Datatype) type) {
    return file->is_external32 && type != PUBLIC(BYTE);
}

static inline int call_driver(struct access access, PARAMETERS(void*), ADIO_Status* status) {
    const ADIOI_Fns* driver = driver_of(file);
    int error = MPI_SUCCESS;
    if (access.reading) {
        (access.how == Contig    ? driver->ADIOI_xxx_ReadContig
         : access.how == Strided ? driver->ADIOI_xxx_ReadStrided
                                 : driver->ADIOI_xxx_ReadStridedColl)(AS_GIVEN, status, &error);
    } else {
        (access.how == Contig    ? driver->ADIOI_xxx_WriteContig
         : access.how == Strided ? driver->ADIOI_xxx_WriteStrided
                                 : driver->ADIOI_xxx_WriteStridedColl)(AS_GIVEN, status, &error);
        file->dirty_write = 1; /* for MPI_File_sync, which only the generic driver tells */
    }
    if (error && file->file_system == ADIO_NFS) { /* it may have returned with a lock */
        ADIOI_UNLOCK(file, 0, SEEK_SET, INT64_MAX);
    }
    return error;
}

static inline int start_driver(struct access access, PARAMETERS(void*), ADIO_Request* request) {
    const ADIOI_Fns* driver = driver_of(file);
    int error = MPI_SUCCESS;
    if (access.reading) {
        (access.how == Contig    ? driver->ADIOI_xxx_IreadContig
         : access.how == Strided ? driver->ADIOI_xxx_IreadStrided
                                 : driver->ADIOI_xxx_IreadStridedColl)(AS_GIVEN, request, &error);
    } else {
        (access.how == Contig    ? driver->ADIOI_xxx_IwriteContig
         : access.how == Strided ? driver->ADIOI_xxx_IwriteStrided
                                 : driver->ADIOI_xxx_IwriteStridedColl)(AS_GIVEN, request, &error);
    }
    return error;
}

/* Defines the blocking and the nonblocking reads and writes of a table, and puts them into one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): Address and Result are types */
#define ENTRY(Name, function, reading, Address, How, Result)                                       \
    static void Name(PARAMETERS(Address), Result* result, int* error) {                            \
        *error = function((struct access){How, reading, false}, file, (void*)address, count, type, \
                          pointer, offset, result);                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define DEFINE_ENTRIES(How, blocking, nonblocking)                    \
    ENTRY(Read##How, blocking, true, void*, How, ADIO_Status)         \
    ENTRY(Write##How, blocking, false, const void*, How, ADIO_Status) \
    ENTRY(Iread##How, nonblocking, true, void*, How, ADIO_Request)    \
    ENTRY(Iwrite##How, nonblocking, false, const void*, How, ADIO_Request)
#define INSTALL_ENTRIES(How, table)                                                      \
    ((table).ADIOI_xxx_Read##How = Read##How, (table).ADIOI_xxx_Write##How = Write##How, \
     (table).ADIOI_xxx_Iread##How = Iread##How, (table).ADIOI_xxx_Iwrite##How = Iwrite##How)

/* The table of a file for the time of one strided or collective call. */
struct guard {
    struct table table;
    const void* address;
    bool moved_alone; /* straight from or to that address, as every rank then does */
    int error;
};

void MPIDI_UCXVMM_stand_guard(struct guard* guard, ADIO_File file, const void* address);

/* A rank's own error, or else one of the highest class that any has. */
int MPIDI_UCXVMM_agreed_error(int own, int highest_class);

/* call_driver under a guard. A collective fails on all ranks or on none. */
int MPIDI_UCXVMM_call_guarded(struct access access, PARAMETERS(void*), ADIO_Status* status);

/* A read or write of host memory that is under way. It begins a larger struct, which the caller
 * frees with MPL_free once `advance` has returned true. */
struct transfer {
    bool (*advance)(struct transfer*);
    MPI_Aint bytes;
    int error;
};

/* Zeros. A failure would leave other ranks waiting, or ROMIO at work on a copy. */
static inline void* allocate_or_abort(size_t size) {
    void* memory = MPL_calloc(1, size, MPL_MEM_IO);
    if (!memory) {
        MPIDI_UCXVMM_abort(MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a request"));
    }
    return memory;
}

/* Returns null if the driver has a nonblocking call of its own. */
struct transfer* MPIDI_UCXVMM_start_aio(bool reading, PARAMETERS(void*));

/* A blocking collective must first finish those that have been started. */
struct transfer* MPIDI_UCXVMM_start_file_collective(bool reading, PARAMETERS(void*));
void MPIDI_UCXVMM_finish_file_collectives(ADIO_File file);

/* When the file is closed. */
void MPIDI_UCXVMM_forget_file_collectives(ADIO_File file);
void MPIDI_UCXVMM_forget_view(ADIO_File file);

/* The blocking and the nonblocking form of each of a driver's calls, for any memory. */
int MPIDI_UCXVMM_access_file(struct access access, PARAMETERS(void*), ADIO_Status* status);
int MPIDI_UCXVMM_start_access(struct access access, PARAMETERS(void*), ADIO_Request* request);

#endif
