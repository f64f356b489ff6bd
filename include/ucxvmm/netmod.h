/* What the MPICH glue calls. This is not a public interface: it changes with the library, and
 * ucxvmm_start() refuses glue that was grafted from another revision.
 *
 * A "lane" is one of MPICH's UCP workers. The caller serialises the calls that name the same
 * lane. Everything else may be called from any thread. */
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
enum { UCXVMM_NETMOD_REVISION = 1 };

enum { UCXVMM_MAX_LANES = 64 };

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

typedef struct ucxvmm_buffer {
    const void* address;
    int64_t count;
    ucxvmm_element element;
} ucxvmm_buffer;

/* Whether a driver and a GPU are present. Initialises the driver but creates no context. */
bool ucxvmm_gpu_present(void);
/* False while the process has not initialised CUDA, so that all its memory is the host's. */
bool ucxvmm_gpu_in_use(void);
/* The device through which this byte must be reached, or -1 if the CPU may touch it. */
int ucxvmm_device_of(const void* address);
/* Whether any of `bytes` packed bytes from `position` on lies in GPU memory. */
ucxvmm_code ucxvmm_touches_gpu(const ucxvmm_buffer* buffer, int64_t position, int64_t bytes,
                               bool* answer);
/* Copies part of one packed stream into another, between any kinds of memory, and waits. */
ucxvmm_code ucxvmm_copy(const ucxvmm_buffer* from, int64_t from_position, const ucxvmm_buffer* to,
                        int64_t to_position, int64_t bytes);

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
    int lane;
} ucxvmm_peer;

typedef struct ucxvmm_job {
    int rank;
    int size;
    ucp_context_h context;
    uint64_t marker;  /* a tag bit that MPICH leaves unused */
    bool gpu_enabled; /* false if the user promised to pass only host memory */
    /* Null until the worker exists. A lane is set up by the first call that names it, which must
     * come before anyone else progresses the worker. */
    ucp_worker_h (*worker)(int lane);
    ucp_ep_h (*endpoint)(int lane, ucxvmm_peer peer);
    /* May be called before the call that started the operation returns. */
    void (*complete)(ucxvmm_operation* operation, const ucxvmm_result* result);
} ucxvmm_job;

ucxvmm_code ucxvmm_start(int revision, const ucxvmm_job* job);
/* Makes progress on all lanes until no matched transfer is left. From the first call on, the
 * library sends nothing of its own accord. Call it while the endpoints are open. */
ucxvmm_code ucxvmm_quiesce(void);
/* Releases everything. Call it once the UCP workers are destroyed. */
void ucxvmm_stop(void);

/* Starts a send of a buffer that touches GPU memory. */
ucxvmm_code ucxvmm_send(int lane, ucxvmm_peer peer, uint64_t tag, bool synchronous,
                        const ucxvmm_buffer* buffer, ucxvmm_operation* operation);
/* Tells the statistics of a send that the stock netmod made. */
void ucxvmm_count_stock_send(int64_t bytes);
/* Starts a receive into any memory. */
ucxvmm_code ucxvmm_receive(int lane, uint64_t tag, uint64_t mask, const ucxvmm_buffer* buffer,
                           ucxvmm_operation* operation);
/* Looks for a message. With `claim`, takes it out of matching for ucxvmm_receive_claimed(). */
bool ucxvmm_probe(int lane, uint64_t tag, uint64_t mask, ucxvmm_operation* claim,
                  ucxvmm_result* found);
ucxvmm_code ucxvmm_receive_claimed(const ucxvmm_buffer* buffer, ucxvmm_operation* claim);
/* Cancels a receive that has not matched. A matched one completes as usual. */
void ucxvmm_cancel(ucxvmm_operation* operation);
ucxvmm_code ucxvmm_progress(int lane);

/* ---- Statistics, counted while UCXVMM_STATS is on ---- */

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
