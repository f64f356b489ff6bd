/* What the MPICH glue calls. This is not a public interface: it changes with the library, and
 * ucxvmm_start() refuses glue that was grafted from another revision.
 *
 * A "vci" is one of MPICH's UCP workers. The caller serialises the calls that name the same
 * vci. Everything else may be called from any thread. */
#ifndef UCXVMM_NETMOD_H
#define UCXVMM_NETMOD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucp/api/ucp.h>

#include "ucxvmm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Raise this with every change to the declarations below. */
enum { UCXVMM_NETMOD_REVISION = 5 };

enum { UCXVMM_MAX_VCIS = 64 };

/* Programs count on sends this short to complete without a matching receive. */
enum { UCXVMM_EAGER_BYTES = 8192 };

/* ---- Datatypes ---- */

/* One element of a datatype. Key 0 stands for `size` adjacent bytes that begin at `offset`. Any
 * other key names a type given to ucxvmm_type_define(). */
typedef struct ucxvmm_element {
    int key;
    int64_t offset;
    int64_t size;
    int64_t extent;
} ucxvmm_element;

/* The arguments of each are those of the MPI constructor, in MPI's order. */
typedef enum ucxvmm_constructor {
    UCXVMM_TYPE_SAME, /* dup and resized: the bytes of the child, and no arguments */
    UCXVMM_TYPE_CONTIGUOUS,
    UCXVMM_TYPE_VECTOR,
    UCXVMM_TYPE_HVECTOR,
    UCXVMM_TYPE_INDEXED_BLOCK,
    UCXVMM_TYPE_HINDEXED_BLOCK,
    UCXVMM_TYPE_INDEXED,
    UCXVMM_TYPE_HINDEXED,
    UCXVMM_TYPE_STRUCT,
    UCXVMM_TYPE_SUBARRAY,
    UCXVMM_TYPE_DARRAY
} ucxvmm_constructor;

enum { UCXVMM_ORDER_C, UCXVMM_ORDER_FORTRAN };
enum { UCXVMM_DISTRIBUTE_NONE, UCXVMM_DISTRIBUTE_BLOCK, UCXVMM_DISTRIBUTE_CYCLIC };
enum { UCXVMM_DISTRIBUTE_DEFAULT_ARGUMENT = 0 };

bool ucxvmm_type_known(int key);
ucxvmm_code ucxvmm_type_define(int key, ucxvmm_constructor constructor, const int64_t* arguments,
                               size_t argument_count, const ucxvmm_element* children,
                               size_t child_count);
/* Operations in flight keep their own reference. */
void ucxvmm_type_forget(int key);

/* ---- Memory ---- */

typedef struct ucxvmm_failure {
    ucxvmm_code code;
    char cause[256];
} ucxvmm_failure;

typedef struct ucxvmm_buffer {
    const void* address;
    int64_t count;
    ucxvmm_element element;
    /* For a send or a receive only. With this, no memory is touched: the message takes its place in
     * the order, and fails at both ends. */
    const ucxvmm_failure* failure;
} ucxvmm_buffer;

/* Whether the machine has a CUDA driver. Does not initialise it. */
bool ucxvmm_driver_present(void);
/* Whether a driver and a GPU are present. Initialises the driver but creates no context. */
bool ucxvmm_gpu_present(void);
/* False while the process has not initialised CUDA, so that all its memory is the host's. */
bool ucxvmm_gpu_in_use(void);
/* Whether any of `bytes` packed bytes from `position` on lies in GPU memory. True if the driver
 * will not say, since the library's calls take all memory. */
ucxvmm_code ucxvmm_touches_gpu(const ucxvmm_buffer* buffer, int64_t position, int64_t bytes,
                               bool* answer);
/* Whether the CPU may touch all of it after all, as it may managed memory. */
ucxvmm_code ucxvmm_cpu_reaches(const ucxvmm_buffer* buffer, bool* answer);
/* Copies part of one packed stream into another, between any kinds of memory, and waits. */
ucxvmm_code ucxvmm_copy(const ucxvmm_buffer* from, int64_t from_position, const ucxvmm_buffer* to,
                        int64_t to_position, int64_t bytes);

/* ---- Arithmetic ---- */

typedef enum ucxvmm_operator {
    UCXVMM_SUM,
    UCXVMM_PRODUCT,
    UCXVMM_MAX,
    UCXVMM_MIN,
    UCXVMM_LOGICAL_AND,
    UCXVMM_LOGICAL_OR,
    UCXVMM_LOGICAL_XOR,
    UCXVMM_BIT_AND,
    UCXVMM_BIT_OR,
    UCXVMM_BIT_XOR
} ucxvmm_operator;

typedef enum ucxvmm_number {
    UCXVMM_SIGNED,
    UCXVMM_UNSIGNED,
    UCXVMM_REAL,
    UCXVMM_COMPLEX
} ucxvmm_number;

/* Integers of 1 to 8 bytes take every operator. Reals of 4 or 8 take the first four, and complex
 * numbers of 8 or 16 the first two. */
typedef struct ucxvmm_arithmetic {
    ucxvmm_operator op;
    ucxvmm_number number;
    int size;
} ucxvmm_arithmetic;

/* Runs of adjacent numbers, each as long as the result. */
typedef struct ucxvmm_operands {
    const void* first; /* null for what the result's buffer holds */
    const void* others;
    int parts;
    int64_t spacing;
} ucxvmm_operands;

/* Combines the first operand with each of the others in turn, by a kernel, and waits. Does
 * nothing, and clears `done`, unless all of `to` is on one GPU. */
ucxvmm_code ucxvmm_reduce(ucxvmm_arithmetic how, const ucxvmm_buffer* to,
                          const ucxvmm_operands* operands, bool* done);

/* ---- Collectives ---- */

typedef struct ucxvmm_scratch {
    void* data;
    void* owner;
} ucxvmm_scratch;

/* Memory on the GPU of `near` if that can be had, and otherwise on the host. `near` may be null. */
ucxvmm_code ucxvmm_scratch_take(const ucxvmm_buffer* near, int64_t bytes, ucxvmm_scratch* scratch);
/* Harmless for one that is all zero, which is how it leaves it. */
void ucxvmm_scratch_release(ucxvmm_scratch* scratch);

typedef enum ucxvmm_pattern {
    UCXVMM_BROADCAST,
    UCXVMM_ALLGATHER,
    UCXVMM_ALLTOALL,
    UCXVMM_ALLREDUCE,
    UCXVMM_REDUCE,
    UCXVMM_REDUCE_SCATTER
} ucxvmm_pattern;

/* One rank's call. Lengths are in packed bytes. */
typedef struct ucxvmm_collective {
    ucxvmm_pattern pattern;
    int rank;
    int ranks;
    int root;
    int64_t bytes;           /* of what is broadcast or reduced, or of each block that is sent */
    const int64_t* received; /* from each rank; for a reduce-scatter, by each */
    bool in_place;
    bool adjacent; /* whether a broadcast's buffer has no gaps */
    bool on_gpu;
} ucxvmm_collective;

typedef enum ucxvmm_area {
    UCXVMM_INPUT, /* `at` counts bytes */
    UCXVMM_OUTPUT,
    UCXVMM_SCRATCH,
    UCXVMM_INPUT_BLOCK, /* `at` counts blocks, which have the caller's datatypes */
    UCXVMM_OUTPUT_BLOCK
} ucxvmm_area;

typedef struct ucxvmm_slice {
    ucxvmm_area area;
    int64_t at;
    int64_t bytes;
} ucxvmm_slice;

typedef enum ucxvmm_action {
    UCXVMM_WAIT, /* for the sends and receives so far */
    UCXVMM_SEND,
    UCXVMM_RECEIVE,
    UCXVMM_COPY,
    UCXVMM_REDUCE_PARTS /* `from` with the `parts` that lie `spacing` apart from the start of the
                           scratch */
} ucxvmm_action;

typedef struct ucxvmm_step {
    ucxvmm_action action;
    int peer;
    ucxvmm_slice from;
    ucxvmm_slice to;
    int parts;
    int64_t spacing;
} ucxvmm_step;

typedef struct ucxvmm_plan {
    const ucxvmm_step* steps;
    size_t count;
    int64_t scratch_bytes;
    void* owner;
} ucxvmm_plan;

/* `bytes` is the length of what is broadcast or reduced, or of all the blocks that a rank gets. */
bool ucxvmm_plan_pays(ucxvmm_pattern pattern, int ranks, int64_t bytes);
ucxvmm_code ucxvmm_plan_make(const ucxvmm_collective* collective, ucxvmm_plan* plan);
void ucxvmm_plan_free(ucxvmm_plan* plan);

/* ---- Messages ---- */

/* The library's state inside an MPI request. It stays in place until the operation completes. */
typedef struct ucxvmm_operation {
    void* opaque[8];
} ucxvmm_operation;

typedef struct ucxvmm_result {
    ucxvmm_code code;
    const char* error; /* the cause, unless code is UCXVMM_OK */
    bool cancelled;
    uint64_t tag;  /* as sent, without the marker */
    int64_t bytes; /* delivered by a receive, or announced by a probe */
} ucxvmm_result;

typedef struct ucxvmm_peer {
    int rank; /* in the world */
    int vci;
} ucxvmm_peer;

typedef struct ucxvmm_window {
    int64_t base;
    int64_t size;
    int64_t unit; /* of displacements */
    bool bounded; /* false for a dynamic window */
} ucxvmm_window;

typedef struct ucxvmm_job {
    int rank;
    int size;
    ucp_context_h context;
    uint64_t marker;  /* a tag bit that MPICH leaves unused */
    bool gpu_enabled; /* false if the user promised to pass only host memory */
    /* Null until the worker exists. A vci is set up by the first call that names it, which must
     * come before anyone else progresses the worker. */
    ucp_worker_h (*worker)(int vci);
    ucp_ep_h (*endpoint)(int vci, ucxvmm_peer peer);
    /* May be called before the call that started the operation returns. */
    void (*complete)(ucxvmm_operation* operation, const ucxvmm_result* result);
    bool (*find_window)(uint64_t id, ucxvmm_window* window);
} ucxvmm_job;

ucxvmm_code ucxvmm_start(int revision, const ucxvmm_job* job);
/* All ranks must have the same. */
int ucxvmm_wire_version(void);
/* Makes progress on all vcis until no matched transfer is left. From the first call on, the
 * library sends nothing of its own accord. Call it while the endpoints are open. */
ucxvmm_code ucxvmm_quiesce(void);
/* Releases everything. Call it once the UCP workers are destroyed. */
void ucxvmm_stop(void);

/* Starts a send of a buffer that touches GPU memory, or has failed. After an error nothing is sent.
 */
ucxvmm_code ucxvmm_send(int vci, ucxvmm_peer peer, uint64_t tag, bool synchronous,
                        const ucxvmm_buffer* buffer, ucxvmm_operation* operation);
/* Tells the statistics of a send that the stock netmod made. */
void ucxvmm_count_stock_send(int64_t bytes);
/* Whether a host buffer seems to hold one of the program's CUDA IPC handles. Before that is sent,
 * each vci must have its peers close the freed memory that could be in the handle's way. */
bool ucxvmm_holds_ipc_handle(const ucxvmm_buffer* buffer);
void ucxvmm_revoke_freed(int vci);
/* Starts a receive into any memory. A mask must leave out the marker, unless no rank has a GPU. */
ucxvmm_code ucxvmm_receive(int vci, uint64_t tag, uint64_t mask, const ucxvmm_buffer* buffer,
                           ucxvmm_operation* operation);
/* The same at less cost, for adjacent bytes of a process that has only host memory. */
ucxvmm_code ucxvmm_receive_bytes(int vci, uint64_t tag, uint64_t mask, void* address, int64_t bytes,
                                 ucxvmm_operation* operation);
/* Looks for a message. With `claim`, takes it out of matching for ucxvmm_receive_claimed(). */
bool ucxvmm_probe(int vci, uint64_t tag, uint64_t mask, ucxvmm_operation* claim,
                  ucxvmm_result* found);
ucxvmm_code ucxvmm_receive_claimed(const ucxvmm_buffer* buffer, ucxvmm_operation* claim);
/* Cancels a receive that has not matched. A matched one completes as usual. */
void ucxvmm_cancel(ucxvmm_operation* operation);
/* After an error, messages may be lost or mixed up: the caller must end the job. */
ucxvmm_code ucxvmm_progress(int vci);

/* ---- Windows ---- */

/* Data in a peer's window. */
typedef struct ucxvmm_access {
    uint64_t window;
    int64_t displacement;
    int64_t count;
    ucxvmm_element element;
} ucxvmm_access;

/* Between any kinds of memory, for one byte or more. They complete when the bytes have arrived.
 * An access outside the window completes with UCXVMM_ERR_ARGUMENT. */
ucxvmm_code ucxvmm_put(int vci, ucxvmm_peer peer, const ucxvmm_buffer* from,
                       const ucxvmm_access* to, ucxvmm_operation* operation);
ucxvmm_code ucxvmm_get(int vci, ucxvmm_peer peer, const ucxvmm_buffer* to,
                       const ucxvmm_access* from, ucxvmm_operation* operation);

/* ---- Statistics, counted while UCXVMM_STATS is on ---- */

bool ucxvmm_counting(void);

typedef struct ucxvmm_counters {
    uint64_t sent_messages;
    uint64_t sent_bytes;
    uint64_t received_messages;
    uint64_t received_bytes;
    uint64_t launches;
} ucxvmm_counters;

ucxvmm_code ucxvmm_route_counters(const char* route, ucxvmm_counters* counters);

#ifdef __cplusplus
}
#endif

#endif
