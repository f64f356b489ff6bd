/* ucxvmm for programs that use UCX without MPI: describe memory, pack and unpack it, register it.
 *
 * Every function may be called from any thread, needs no current CUDA context, and leaves the
 * thread's context as it was. GPU work on a buffer must be finished before it is passed here. */
#ifndef UCXVMM_H
#define UCXVMM_H

#include <stddef.h>
#include <stdint.h>
#include <ucp/api/ucp.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ucxvmm_code {
    UCXVMM_OK = 0,
    UCXVMM_ERR_ARGUMENT,
    UCXVMM_ERR_BUFFER,
    UCXVMM_ERR_TYPE,
    UCXVMM_ERR_TRUNCATED,
    UCXVMM_ERR_MEMORY,
    UCXVMM_ERR_CUDA,
    UCXVMM_ERR_TRANSPORT,
    UCXVMM_ERR_UNSUPPORTED,
    UCXVMM_ERR_INTERNAL
} ucxvmm_code;

/* The cause of the last failed call on this thread. */
const char* ucxvmm_last_error(void);

typedef enum ucxvmm_kind {
    UCXVMM_KIND_HOST,
    UCXVMM_KIND_PINNED,
    UCXVMM_KIND_DEVICE,
    UCXVMM_KIND_POOL,
    UCXVMM_KIND_MANAGED,
    UCXVMM_KIND_VMM_DEVICE,
    UCXVMM_KIND_VMM_HOST,
    UCXVMM_KIND_UNMAPPED
} ucxvmm_kind;

typedef struct ucxvmm_memory {
    ucxvmm_kind kind;
    int device; /* -1 where the CPU may do the copying, and for unmapped addresses */
    void* base; /* of the allocation or VMM handle; null for host and unmapped memory */
    size_t size;
} ucxvmm_memory;

ucxvmm_code ucxvmm_describe(const void* address, ucxvmm_memory* memory);

/* Where the bytes of a packed stream lie, as offsets from a buffer's address. Immutable. A layout
 * may be freed while others that were made from it are in use. */
typedef struct ucxvmm_layout ucxvmm_layout;

ucxvmm_code ucxvmm_layout_bytes(size_t size, ucxvmm_layout** layout);
/* `count` copies of `unit`, `stride` bytes apart. */
ucxvmm_code ucxvmm_layout_strided(size_t count, ptrdiff_t stride, const ucxvmm_layout* unit,
                                  ucxvmm_layout** layout);
/* Each part at its offset, in this order. */
ucxvmm_code ucxvmm_layout_list(size_t count, const ptrdiff_t* offsets,
                               const ucxvmm_layout* const* parts, ucxvmm_layout** layout);
size_t ucxvmm_layout_size(const ucxvmm_layout* layout);
void ucxvmm_layout_free(ucxvmm_layout* layout);

/* These move `size` bytes of the stream from `position` on, and return when they are there. Both
 * sides may be any kinds of memory. */
ucxvmm_code ucxvmm_pack(const void* buffer, const ucxvmm_layout* layout, size_t position,
                        size_t size, void* packed);
ucxvmm_code ucxvmm_unpack(const void* packed, void* buffer, const ucxvmm_layout* layout,
                          size_t position, size_t size);

/* Sets the options that keep UCX to the right ranges. Call it before ucp_init(). */
ucxvmm_code ucxvmm_configure_ucx(ucp_config_t* config);

typedef struct ucxvmm_registration ucxvmm_registration;

/* Registers at least these bytes, and managed memory only on demand. UCXVMM_ERR_UNSUPPORTED means
 * that the NIC cannot reach this memory: pack it into host memory and send that. */
ucxvmm_code ucxvmm_register(ucp_context_h context, void* address, size_t size,
                            ucxvmm_registration** registration);
/* For UCP_OP_ATTR_FIELD_MEMH and ucp_rkey_pack(). */
ucp_mem_h ucxvmm_registration_handle(const ucxvmm_registration* registration);
void ucxvmm_deregister(ucxvmm_registration* registration);

#ifdef __cplusplus
}
#endif

#endif
