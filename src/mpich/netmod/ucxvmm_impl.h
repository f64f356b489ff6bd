/* Shared by the files of the glue. */
#ifndef UCXVMM_IMPL_H_INCLUDED
#define UCXVMM_IMPL_H_INCLUDED

#include "mpidimpl.h"

#include "ucxvmm/netmod.h"

/* Declares the two names that the linker's --wrap gives to a function of MPICH. */
#define MPIDI_UCXVMM_HOOK(name)     \
    __typeof__(name) __real_##name; \
    __typeof__(name) __wrap_##name

/* Drops the parentheses around a macro's argument. */
#define MPIDI_UCXVMM_LIST(...) __VA_ARGS__

/* Whether any rank may be given GPU memory. All ranks agree on it. */
extern bool MPIDI_UCXVMM_job_has_gpus;

/* False until the ranks of MPI_COMM_WORLD have compared their releases. */
extern bool MPIDI_UCXVMM_world_agrees;

/* True from the start of shutdown, when a connection may close. */
extern bool MPIDI_UCXVMM_peers_may_leave;

/* The answer to MPICH's next question whether a pointer is a GPU's. Set it just before a call that
 * asks. */
extern _Thread_local bool MPIDI_UCXVMM_next_is_gpu;

/* What MPIDI_UCXVMM_error() was last given, and how often it has been called. */
extern _Thread_local ucxvmm_failure MPIDI_UCXVMM_last_failure;
extern _Thread_local unsigned MPIDI_UCXVMM_failures;

/* MPICH often drops the error of a copy, or leaves a peer waiting, so the hooks end the job. Around
 * a call that is known to do neither, point this at the address of the user's buffer. */
extern _Thread_local const void* const* MPIDI_UCXVMM_checked_buffer;

int MPIDI_UCXVMM_error_of_class(int error_class, const char* cause);

_Noreturn void MPIDI_UCXVMM_abort(int error);

/* For where returning an error would leave a hang or a wrong result. */
static inline void MPIDI_UCXVMM_abort_on(int error) {
    if (error) {
        MPIDI_UCXVMM_abort(error);
    }
}

/* The MPI error for a code of the library. A null cause stands for ucxvmm_last_error(). */
int MPIDI_UCXVMM_error(ucxvmm_code code, const char* cause);

static inline int MPIDI_UCXVMM_check(ucxvmm_code code) {
    return code == UCXVMM_OK ? MPI_SUCCESS : MPIDI_UCXVMM_error(code, NULL);
}

/* Whether the last failure came from the call's arguments. Such a call is refused, and has no
 * effect. Of any other failure the peer is told, or it would wait for ever. */
static inline bool MPIDI_UCXVMM_was_mistake(void) {
    const ucxvmm_code code = MPIDI_UCXVMM_last_failure.code;
    return code == UCXVMM_ERR_ARGUMENT || code == UCXVMM_ERR_BUFFER || code == UCXVMM_ERR_TYPE;
}

static inline bool MPIDI_UCXVMM_gpu_in_use(void) {
    return MPIR_CVAR_ENABLE_GPU && ucxvmm_gpu_in_use();
}

static inline MPI_Aint MPIDI_UCXVMM_size(MPI_Aint count, MPI_Datatype type) {
    if (count == 0) { /* the type may then be MPI_DATATYPE_NULL */
        return 0;
    }
    MPI_Aint size = 0;
    MPIR_Datatype_get_size_macro(type, size);
    return count * size;
}

/* How many elements of a type make up so many bytes. */
static inline MPI_Aint MPIDI_UCXVMM_count_in(MPI_Aint bytes, MPI_Datatype type) {
    const MPI_Aint size = MPIDI_UCXVMM_size(1, type);
    return size > 0 ? bytes / size : 0;
}

static inline ucxvmm_buffer MPIDI_UCXVMM_bytes(const void* address, MPI_Aint bytes) {
    return (ucxvmm_buffer){address, bytes, {.size = 1, .extent = 1}, NULL};
}

static inline ucxvmm_buffer MPIDI_UCXVMM_failed_bytes(MPI_Aint bytes, const ucxvmm_failure* why) {
    return (ucxvmm_buffer){NULL, bytes, {.size = 1, .extent = 1}, why};
}

static inline ucxvmm_element MPIDI_UCXVMM_element(MPI_Datatype handle) {
    if (HANDLE_IS_BUILTIN(handle)) {
        MPIDI_UCXVMM_MAKE_INTERNAL(handle);
        const int64_t size = MPIR_Datatype_get_basic_size(handle);
        return (ucxvmm_element){.size = size, .extent = size};
    }
    MPIR_Datatype* type = NULL;
    MPIR_Datatype_get_ptr(handle, type);
    const bool adjacent = type->size == 0 || type->is_contig;
    return (ucxvmm_element){adjacent ? 0 : handle, adjacent ? type->true_lb : 0, type->size,
                            type->extent};
}

/* With no elements, the type may be MPI_DATATYPE_NULL. */
static inline ucxvmm_buffer MPIDI_UCXVMM_describe(const void* address, MPI_Aint count,
                                                  MPI_Datatype type) {
    return count == 0 ? MPIDI_UCXVMM_bytes(address, 0)
                      : (ucxvmm_buffer){address, count, MPIDI_UCXVMM_element(type), NULL};
}

const ucxvmm_failure* MPIDI_UCXVMM_define_type(int handle);

/* MPICH files a constructor's arguments by their C type. This lines them up as they were passed. */
void MPIDI_UCXVMM_line_up(MPIR_Datatype_contents* contents, int64_t* arguments);

/* Describes a buffer and tells whether it touches GPU memory. Does neither while CUDA is idle. */
int MPIDI_UCXVMM_inspect(const void* address, MPI_Aint count, MPI_Datatype type,
                         ucxvmm_buffer* buffer, bool* on_gpu);

/* Checks all of a buffer, and tells whether the CPU may touch it. */
int MPIDI_UCXVMM_cpu_reaches(const void* address, MPI_Aint count, MPI_Datatype type, bool* answer);

/* MPIR_Localcopy and MPIR_Reduce_local, for callers that see to their errors. */
__typeof__(MPIR_Localcopy) MPIDI_UCXVMM_copy;
__typeof__(MPIR_Reduce_local) MPIDI_UCXVMM_reduce;
/* The same for host memory alone. It does not call CUDA. */
__typeof__(MPIR_Reduce_local) MPIDI_UCXVMM_reduce_by_cpu;

/* An accumulate at its target, on `count` packed numbers. Those may be on the target's GPU if a
 * kernel has the operation. */
int MPIDI_UCXVMM_apply(void* numbers, MPI_Aint count, MPI_Datatype number, void* to,
                       MPI_Aint to_count, MPI_Datatype to_type, MPI_Op op);

/* These set `*host` to memory for MPL_free(), also if they fail. */
int MPIDI_UCXVMM_host_bytes(MPI_Aint bytes, void** host);
int MPIDI_UCXVMM_pack_to_host(const void* address, MPI_Aint count, MPI_Datatype type, void** host);

MPI_Aint MPIDI_UCXVMM_external_size(MPI_Aint count, MPI_Datatype type);
/* Sets `*host` as above, to the data in external32. */
int MPIDI_UCXVMM_to_external(const void* from, MPI_Aint count, MPI_Datatype type, void** host);
/* Converts the whole numbers among `*bytes`, and sets that to their size in the buffer. */
int MPIDI_UCXVMM_from_external(void* host, MPI_Aint* bytes, void* to, MPI_Aint count,
                               MPI_Datatype type);

/* A buffer, and where the CPU may work on it: the buffer itself, or a copy with the same gaps. */
typedef struct {
    const void* address;
    MPI_Aint count;
    MPI_Datatype type;
    void* host;
    void* allocation;
    size_t mapped_bytes; /* 0 if the allocation is malloc's */
} MPIDI_UCXVMM_host_copy;

int MPIDI_UCXVMM_host_copy_make(MPIDI_UCXVMM_host_copy* copy);
void MPIDI_UCXVMM_host_copy_free(const MPIDI_UCXVMM_host_copy* copy);
int MPIDI_UCXVMM_host_copy_fetch(const MPIDI_UCXVMM_host_copy* copy);
int MPIDI_UCXVMM_host_copy_store(const MPIDI_UCXVMM_host_copy* copy, MPI_Aint count);

/* False if no kernel computes this. */
bool MPIDI_UCXVMM_arithmetic(MPI_Op op, MPI_Datatype type, ucxvmm_arithmetic* how);
const ucxvmm_failure* MPIDI_UCXVMM_reduce_numbers(const ucxvmm_reduction* reduction, const void* in,
                                                  void* inout, int64_t count);

static inline void MPIDI_UCXVMM_lock(int vci) {
    (void)vci;
    MPIDI_UCX_THREAD_CS_ENTER_VCI(vci);
}

static inline void MPIDI_UCXVMM_unlock(int vci) {
    (void)vci;
    MPIDI_UCX_THREAD_CS_EXIT_VCI(vci);
}

/* The other side of a send, a receive or a probe. */
struct envelope {
    int rank;
    int tag;
    MPIR_Comm* comm;
    int attributes;
};

/* Sends the last failure in place of a message of so many bytes. */
int MPIDI_UCXVMM_send_last_failure(MPI_Aint bytes, struct envelope to, MPIR_Request** request);

/* In place of the rank of a process from another job, which was spawned or connected to. */
enum { MPIDI_UCXVMM_STRANGER = -1 };

static inline int MPIDI_UCXVMM_world_rank(MPIR_Comm* comm, int rank) {
    int world = 0;
    int world_rank = 0;
    MPIDI_UCXVMM_LOCATE(comm, rank, world, world_rank);
    return world == 0 ? world_rank : MPIDI_UCXVMM_STRANGER;
}

/* What is known of each communicator, by the context in which it receives. */
enum {
    MPIDI_UCXVMM_OF_ONE_JOB = 1,
    MPIDI_UCXVMM_OF_SEVERAL_JOBS = 2,
    MPIDI_UCXVMM_OF_SEVERAL_NODES = 4
};
bool MPIDI_UCXVMM_is_known_to_be(const MPIR_Comm* comm, int fact);
void MPIDI_UCXVMM_learn(const MPIR_Comm* comm, int fact);
bool MPIDI_UCXVMM_find_strangers(MPIR_Comm* comm);

/* Only a process that has spawned or connected has more than one table of addresses. */
static inline bool MPIDI_UCXVMM_has_strangers(MPIR_Comm* comm) {
    return MPIDI_global.avt_mgr.n_avts > 1 && MPIDI_UCXVMM_find_strangers(comm);
}

/* The library's protocol is spoken only among ranks that are known to have the same. */
static inline bool MPIDI_UCXVMM_is_matched_by_ucx(MPIR_Comm* comm) {
    return (!MPIDI_UCXVMM_world_agrees && comm == MPIR_Process.comm_world) ||
           MPIDI_UCXVMM_has_strangers(comm);
}

/* MPICH itself copies the messages of such a communicator. */
static inline bool MPIDI_UCXVMM_is_alone(const MPIR_Comm* comm) {
    return comm->remote_size == 1 && comm->comm_kind == MPIR_COMM_KIND__INTRACOMM;
}

static inline uint64_t MPIDI_UCXVMM_tag_to(struct envelope to, int context) {
    return MPIDI_UCX_init_tag(context + MPIR_PT2PT_ATTR_CONTEXT_OFFSET(to.attributes),
                              to.comm->rank, (uint64_t)to.tag);
}

static inline ucxvmm_destination MPIDI_UCXVMM_destination(struct envelope to, int vci,
                                                          int peer_vci) {
    return (ucxvmm_destination){{MPIDI_UCXVMM_world_rank(to.comm, to.rank), peer_vci},
                                MPIDI_UCXVMM_tag_to(to, to.comm->context_id),
                                MPIDI_UCXVMM_is_matched_by_ucx(to.comm)
                                    ? MPIDI_UCX_COMM_TO_EP(to.comm, to.rank, vci, peer_vci)
                                    : NULL};
}

static inline ucxvmm_source MPIDI_UCXVMM_source(struct envelope from) {
    const int context = from.comm->recvcontext_id + MPIR_PT2PT_ATTR_CONTEXT_OFFSET(from.attributes);
    return (ucxvmm_source){MPIDI_UCX_recv_tag(from.tag, from.rank, context),
                           MPIDI_UCX_tag_mask(from.tag, from.rank),
                           MPIDI_UCXVMM_is_matched_by_ucx(from.comm)};
}

static inline ucxvmm_operation* MPIDI_UCXVMM_operation(MPIR_Request* request) {
    return (ucxvmm_operation*)&request->dev.ch4.netmod.ucxvmm;
}

static inline MPIR_Request* MPIDI_UCXVMM_request_of(ucxvmm_operation* operation) {
    return (MPIR_Request*)((char*)operation - offsetof(MPIR_Request, dev.ch4.netmod.ucxvmm));
}

/* Gives a message's failure to the trap of its collective, or else to its request. */
void MPIDI_UCXVMM_fail_request(MPIR_Request* request, const ucxvmm_result* result,
                               uint64_t subject);

/* One reference is the caller's and one is the library's. The vci must be locked. */
static inline int MPIDI_UCXVMM_create_request(MPIR_Request_kind_t kind, int vci, MPIR_Comm* comm,
                                              MPIR_Request** request) {
    *request = MPIR_Request_create_from_pool(kind, vci, 2);
    if (!*request) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of MPI requests");
    }
    if (comm) {
        MPIR_Comm_add_ref(comm);
        (*request)->comm = comm;
    }
    return MPI_SUCCESS;
}

void MPIDI_UCXVMM_release_comm_later(MPIR_Request* request);

/* From a completion of the library's. A request that the program has freed may be the last to hold
 * its communicator, whose end polls for messages and runs the program's callbacks. */
static inline void MPIDI_UCXVMM_complete_message(MPIR_Request* request) {
    if (MPIR_Object_get_ref(request) == 1 && request->comm &&
        !HANDLE_IS_BUILTIN(request->comm->handle)) {
        MPIDI_UCXVMM_release_comm_later(request);
    }
    MPIDI_Request_complete_fast(request);
}

static inline void MPIDI_UCXVMM_discard_request(MPIR_Request** request) {
    MPIDI_Request_complete_fast(*request);
    MPIDI_CH4_REQUEST_FREE(*request);
    *request = NULL;
}

/* Before an access. Each holds a request until its target answers, so an epoch with very many
 * waits here for some of them. */
int MPIDI_UCXVMM_make_room(MPIR_Win* window);
/* Counts an access as under way until its operation completes. The window's vci must be locked. */
int MPIDI_UCXVMM_open_access(MPIR_Win* window, int rank, MPIR_Request** handed,
                             ucxvmm_operation** operation);
/* MPICH's wait makes no progress on a request that is complete, so a loop of such accesses would
 * serve no other rank. Call it without the lock. `handed` may be null. */
int MPIDI_UCXVMM_poll_if_complete(MPIR_Request* const* handed);
bool MPIDI_UCXVMM_find_window(uint64_t id, ucxvmm_window* found);

/* Call it after the library's progress. See ucxvmm_handoff.h. */
void MPIDI_UCXVMM_run_deferred(int vci);

/* The vci from whose poll this thread is running the progress hooks, or 0. */
extern _Thread_local int MPIDI_UCXVMM_served_vci;

/* Advances the files' nonblocking collectives. Call it without the lock. Needs ROMIO. */
void MPIDI_UCXVMM_serve_file_collectives(void);
/* Takes a generalized request that is complete, which may be another's. Needs ROMIO. */
int MPIDI_UCXVMM_error_of_file_request(const MPIR_Request* request, int otherwise);

int MPIDI_UCXVMM_coll_init(void);
void MPIDI_UCXVMM_coll_finalize(void);

/* Set by a hook when it runs, so that start-up can tell that the linker made them. */
extern bool MPIDI_UCXVMM_hooks_seen;

#endif
