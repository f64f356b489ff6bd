/* MPI-IO on GPU memory. Every read and write of ROMIO's ends in the table of its file system's
 * driver. A file gets a table of ours, which gives the driver a packed host copy. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include <pthread.h>

#include "../../../../mpi/romio/adio/include/adio.h"

MPIDI_UCXVMM_HOOK(ADIO_Open);

struct table {
    ADIOI_Fns ours;
    ADIOI_Fns* driver;
    struct table* next;
};

static const ADIOI_Fns* driver_of(ADIO_File file) {
    return ((const struct table*)file->fns)->driver;
}

struct staged {
    bool reading;
    void* address;
    MPI_Aint count;
    MPI_Datatype type; /* by MPICH's own name for it */
    void* host;
    MPI_Aint bytes; /* 0 after a failure: the call is still made, as it may be collective */
    int error;
    MPI_Status status;
    MPI_Request inner; /* ROMIO's */
    MPI_Request outer; /* the program's */
};

/* Returns false for host memory, which needs no copy. */
static bool stage(struct staged* self, bool reading, const void* address, MPI_Aint count,
                  MPI_Datatype type) {
    MPIDI_UCXVMM_MAKE_INTERNAL(type);
    *self = (struct staged){
        .reading = reading, .address = (void*)address, .count = count, .type = type};
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    self->error = MPIDI_UCXVMM_inspect(address, count, type, &buffer, &on_gpu);
    if (!self->error && !on_gpu) {
        return false;
    }
    const MPI_Aint bytes = MPIDI_UCXVMM_size(count, type);
    if (!self->error) {
        self->error = reading ? MPIDI_UCXVMM_host_bytes(bytes, &self->host)
                              : MPIDI_UCXVMM_pack_to_host(address, count, type, &self->host);
    }
    self->bytes = self->error ? 0 : bytes;
    MPIR_Datatype_add_ref_if_not_builtin(type);
    return true;
}

/* Takes the driver's error, and returns the call's. A read may have met the end of the file. */
static int unstage(struct staged* self, int error) {
    self->error = self->error ? self->error : error;
    if (!self->error && self->reading) {
        const MPI_Aint bytes = MPL_MIN(self->bytes, (MPI_Aint)MPIR_STATUS_GET_COUNT(self->status));
        self->error = MPIDI_UCXVMM_copy(self->host, bytes, MPIDI_UCXVMM_BYTE, self->address,
                                        self->count, self->type);
    }
    MPL_free(self->host);
    MPIR_Datatype_release_if_not_builtin(self->type);
    return self->error;
}

static void hand_status(const struct staged* self, MPI_Status* status) {
    if (status && status != MPI_STATUS_IGNORE) {
        MPIR_STATUS_SET_COUNT(*status, self->error ? 0 : MPIR_STATUS_GET_COUNT(self->status));
        MPIR_STATUS_SET_CANCEL_BIT(*status, false);
    }
}

/* A nonblocking collective moves when its request is polled, so ours polls ROMIO's. */
static int poll_request(void* argument, MPI_Status* status) {
    (void)status;
    struct staged* self = argument;
    if (self->inner == MPI_REQUEST_NULL) {
        return MPI_SUCCESS;
    }
    int over = 0;
    const int error = PMPI_Test(&self->inner, &over, &self->status);
    if (!over && !error) {
        return MPI_SUCCESS;
    }
    self->inner = MPI_REQUEST_NULL;
    unstage(self, error);
    return PMPI_Grequest_complete(self->outer);
}

static int wait_for_requests(int count, void** arguments, double timeout, MPI_Status* status) {
    (void)timeout;
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; ++i) {
        while (!error && ((struct staged*)arguments[i])->inner != MPI_REQUEST_NULL) {
            error = poll_request(arguments[i], status);
        }
    }
    return error;
}

static int query_request(void* argument, MPI_Status* status) {
    const struct staged* self = argument;
    hand_status(self, status);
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

static int follow(const struct staged* started, MPI_Request* request) {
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

/* NOLINTBEGIN(bugprone-macro-parentheses): Address is a type */

#define PARAMETERS(Address)                                                          \
    ADIO_File file, Address address, MPI_Aint count, MPI_Datatype type, int pointer, \
        ADIO_Offset offset
#define AS_GIVEN file, address, count, type, pointer, offset
#define AS_STAGED file, staged.host, staged.bytes, MPI_BYTE, pointer, offset

#define BLOCKING(Name, reading, Address)                                     \
    static void Name(PARAMETERS(Address), ADIO_Status* status, int* error) { \
        struct staged staged;                                                \
        if (!stage(&staged, reading, address, count, type)) {                \
            driver_of(file)->ADIOI_xxx_##Name(AS_GIVEN, status, error);      \
            return;                                                          \
        }                                                                    \
        driver_of(file)->ADIOI_xxx_##Name(AS_STAGED, &staged.status, error); \
        *error = unstage(&staged, *error);                                   \
        hand_status(&staged, status);                                        \
    }

#define NONBLOCKING(Name, reading, Address)                                    \
    static void Name(PARAMETERS(Address), ADIO_Request* request, int* error) { \
        struct staged staged;                                                  \
        if (!stage(&staged, reading, address, count, type)) {                  \
            driver_of(file)->ADIOI_xxx_##Name(AS_GIVEN, request, error);       \
            return;                                                            \
        }                                                                      \
        *error = MPI_SUCCESS;                                                  \
        driver_of(file)->ADIOI_xxx_##Name(AS_STAGED, request, error);          \
        staged.inner = *request;                                               \
        *error = *error ? unstage(&staged, *error) : follow(&staged, request); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define FOR_EACH_ACCESS(X) X(Contig) X(Strided) X(StridedColl)

#define DEFINE(How)                          \
    BLOCKING(Read##How, true, void*)         \
    BLOCKING(Write##How, false, const void*) \
    NONBLOCKING(Iread##How, true, void*)     \
    NONBLOCKING(Iwrite##How, false, const void*)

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

MPI_File __wrap_ADIO_Open(MPI_Comm given, MPI_Comm comm, const char* name, int file_system,
                          ADIOI_Fns* driver, int mode, ADIO_Offset displacement,
                          MPI_Datatype element, MPI_Datatype view, MPI_Info info, int permissions,
                          int* error) {
    return __real_ADIO_Open(given, comm, name, file_system,
                            MPIDI_UCXVMM_job_has_gpus ? table_for(driver) : driver, mode,
                            displacement, element, view, info, permissions, error);
}

#endif
