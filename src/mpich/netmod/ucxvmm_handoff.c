#include "ucxvmm_handoff.h"

static struct handoff* deferred[MPIDI_CH4_MAX_VCIS];

void MPIDI_UCXVMM_defer(int vci, struct handoff* self) {
    DL_APPEND(deferred[vci], self);
}

void MPIDI_UCXVMM_run_deferred(int vci) {
    struct handoff* again = NULL;
    while (deferred[vci]) {
        struct handoff* self = deferred[vci];
        DL_DELETE(deferred[vci], self);
        if (!self->step(self)) {
            DL_APPEND(again, self);
        }
    }
    if (again) {
        deferred[vci] = again;
    }
}

static int try_to_post(int vci, const ucxvmm_peer* to, uint64_t tag, ucxvmm_buffer buffer,
                       ucxvmm_operation* operation) {
    const ucxvmm_source from = {tag, MPIDI_UCX_tag_mask(0, 0), false};
    return MPIDI_UCXVMM_check(
        to ? ucxvmm_send(vci, &(ucxvmm_destination){*to, tag, NULL}, &buffer, 0, operation)
           : ucxvmm_receive(vci, &from, &buffer, operation));
}

void MPIDI_UCXVMM_post(int vci, const ucxvmm_peer* to, uint64_t tag, ucxvmm_buffer buffer,
                       ucxvmm_operation* operation) {
    if (try_to_post(vci, to, tag, buffer, operation)) {
        const ucxvmm_failure failure = MPIDI_UCXVMM_last_failure;
        buffer = MPIDI_UCXVMM_failed_bytes(buffer.count * buffer.element.size, &failure);
        MPIDI_UCXVMM_abort_on(try_to_post(vci, to, tag, buffer, operation));
    }
}

void* MPIDI_UCXVMM_state(size_t bytes) {
    void* state = MPL_calloc(1, bytes, MPL_MEM_OTHER);
    if (!state) {
        MPIDI_UCXVMM_abort(
            MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a message's state"));
    }
    return state;
}
