/* A nonblocking read or write. A request of ours follows the transfer, and keeps the host copy and
 * the datatype until that is over. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include "ucxvmm_files.h"

struct staged {
    bool reading;
    void* address;
    MPI_Aint count;
    MPI_Datatype type; /* by MPICH's own name for it */
    void* host;
    MPI_Aint bytes; /* 0 after a failure: the call is still made, as it may be collective */
    MPI_Aint moved; /* what the status counts besides those */
    int error;
    struct transfer* transfer; /* null once it is over */
    PUBLIC(Request) request;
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
        MPI_Status status = {0};
        self->error =
            self->error ? self->error : MPIDI_UCXVMM_access_file(access, AS_GIVEN, &status);
        self->moved = MPIR_STATUS_GET_COUNT(status);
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
    return true;
}

/* A read may have met the end of the file. */
static void unstage(struct staged* self) {
    self->error = self->error ? self->error : self->transfer->error;
    const MPI_Aint bytes = self->transfer->bytes;
    self->moved += bytes;
    if (!self->error && self->reading && self->host && bytes > 0) {
        self->error = MPIDI_UCXVMM_copy(self->host, MPL_MIN(bytes, self->bytes), MPIDI_UCXVMM_BYTE,
                                        self->address, self->count, self->type);
    }
    MPL_free(self->host);
    MPL_free(self->transfer);
    self->transfer = NULL;
    MPIR_Datatype_release_if_not_builtin(self->type);
}

static int poll_request(void* argument, MPI_Status* status) {
    (void)status;
    struct staged* self = argument;
    if (!self->transfer || !self->transfer->advance(self->transfer)) {
        return MPI_SUCCESS;
    }
    unstage(self);
    return PMPI_Grequest_complete(self->request);
}

static int wait_for_requests(int count, void** arguments, double timeout, MPI_Status* status) {
    (void)timeout;
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; ++i) {
        while (!error && ((struct staged*)arguments[i])->transfer) {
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

int MPIDI_UCXVMM_error_of_file_request(const MPIR_Request* request, int otherwise) {
    const struct MPIR_Grequest_fns* functions = request->u.ureq.greq_fns;
    return functions->U.C.query_fn == query_request
               ? ((const struct staged*)functions->grequest_extra_state)->error
               : otherwise;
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

/* A transfer that the driver makes in its own way. */
struct by_driver {
    struct transfer transfer;
    PUBLIC(Request) request;
};

static bool test_driver(struct transfer* transfer) {
    int over = 0;
    MPI_Status status = {0};
    const int error = PMPI_Test(&((struct by_driver*)transfer)->request, &over, &status);
    transfer->error = transfer->error ? transfer->error : error;
    transfer->bytes = MPIR_STATUS_GET_COUNT(status);
    return over || error;
}

static struct transfer* start(struct access access, PARAMETERS(void*)) {
    if (access.how == StridedColl) {
        return MPIDI_UCXVMM_start_file_collective(access.reading, AS_GIVEN);
    }
    struct transfer* transfer =
        access.how == Contig ? MPIDI_UCXVMM_start_aio(access.reading, AS_GIVEN) : NULL;
    if (transfer) {
        return transfer;
    }
    struct by_driver* self = allocate_or_abort(sizeof(*self));
    self->transfer.advance = test_driver;
    self->request = PUBLIC(REQUEST_NULL);
    self->transfer.error = start_driver(access, AS_GIVEN, &self->request);
    return &self->transfer;
}

int MPIDI_UCXVMM_start_access(struct access access, PARAMETERS(void*), ADIO_Request* request) {
    struct staged* self = allocate_or_abort(sizeof(*self));
    if (!stage(self, access, AS_GIVEN)) {
        self->transfer = start(access, AS_GIVEN);
    } else if (self->bytes > 0) {
        self->transfer =
            start(access, file, self->host, self->bytes, PUBLIC(BYTE), pointer, offset);
    } else {
        self->transfer = start(access, file, NULL, 0, PUBLIC(BYTE), ADIO_EXPLICIT_OFFSET, 0);
    }
    MPIR_Datatype_add_ref_if_not_builtin(self->type);
    if (access.how != StridedColl && self->transfer->advance(self->transfer)) {
        unstage(self);
    }
    if (!self->transfer && self->error) { /* for the file's error handler */
        const int error = self->error;
        MPL_free(self);
        *request = PUBLIC(REQUEST_NULL);
        return error;
    }
    MPIDI_UCXVMM_abort_on(PMPIX_Grequest_start(query_request, free_request, cancel_request,
                                               poll_request, wait_for_requests, self, request));
    self->request = *request;
    return self->transfer ? MPI_SUCCESS : PMPI_Grequest_complete(*request);
}

#endif
