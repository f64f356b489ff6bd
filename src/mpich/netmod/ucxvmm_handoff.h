/* MPICH's active messages would carry data through the host. So where one announces data, that goes
 * as a message of the library's, under a tag that no program can use. */
#ifndef UCXVMM_HANDOFF_H_INCLUDED
#define UCXVMM_HANDOFF_H_INCLUDED

#include "ucxvmm_impl.h"

/* The first member of whatever its functions need. The vci's lock guards it. */
struct handoff {
    ucxvmm_operation operation;
    bool (*step)(struct handoff* self); /* false to be run again after the next poll */
    struct handoff* prev;
    struct handoff* next;
};

/* Handlers and completions run inside the library, and must not call it. They leave a step, which
 * runs after its progress. */
void MPIDI_UCXVMM_defer(int vci, struct handoff* self);

/* No other message that the library matches has the bit above MPI's tags, and no wildcard covers
 * it. The detail has 12 bits. */
enum purpose { PARTITIONED, OPERAND, ANSWER };
static inline uint64_t MPIDI_UCXVMM_own_tag(enum purpose purpose, uint32_t subject, int detail) {
    return (uint64_t)subject << MPIDI_UCX_RANK_SHIFT | UINT64_C(1) << MPIR_Process.tag_bits |
           (uint64_t)purpose << 12 | (uint64_t)detail;
}

/* A send, or without a peer a receive. The other side waits, so a bad buffer is not refused but
 * fails the message. */
void MPIDI_UCXVMM_post(int vci, const ucxvmm_peer* to, uint64_t tag, ucxvmm_buffer buffer,
                       ucxvmm_operation* operation);

/* Zeroed memory for MPL_free(). Without it the other side would wait for ever, so the job ends. */
void* MPIDI_UCXVMM_state(size_t bytes);

#endif
