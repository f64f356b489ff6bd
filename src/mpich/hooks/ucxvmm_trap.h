/* After a failed copy or message, MPICH's collectives may return success, or leave early so that
 * other ranks hang. So they are never told. A trap takes the failure, MPICH runs to the end, and
 * each later send carries the failure in place of its bytes. The trap then gives the error.
 *
 * A message's "subject" is a UCX tag with the context in which this rank receives. It finds the
 * trap, since one communicator has one blocking collective, and other tags for each other one. */
#ifndef UCXVMM_TRAP_H_INCLUDED
#define UCXVMM_TRAP_H_INCLUDED

#include <stdatomic.h>

#include "ucxvmm_impl.h"

/* The tags that a collective takes from its communicator's counter, which wraps around. Some
 * blocking ones do that too. */
struct schedule {
    int first_tag;
    int end_tag;
    bool in_background; /* advanced by MPICH's progress */
};

struct trap {
    int family; /* common to the contexts of a communicator and of those that MPICH makes in it */
    bool blocking;
    struct schedule schedule;
    ucxvmm_failure failure;
    struct trap* prev;
    struct trap* next;
};

/* The trap of the collective that this thread is running, which takes the failures of copies. */
extern _Thread_local struct trap* MPIDI_UCXVMM_running;

/* Above 0 while this thread advances MPICH's schedules. One of them may poll, and holds the lock
 * that a new nonblocking collective needs. */
extern _Thread_local int MPIDI_UCXVMM_within_schedulers;

/* Until then, sends need not look for their trap. */
extern atomic_bool MPIDI_UCXVMM_a_trap_has_failed;

static inline int MPIDI_UCXVMM_family_of(const MPIR_Comm* comm) {
    return comm->recvcontext_id >> MPIR_CONTEXT_PREFIX_SHIFT;
}

void MPIDI_UCXVMM_trap_open(struct trap* trap);
void MPIDI_UCXVMM_trap_schedule(struct trap* trap, struct schedule schedule);
/* Returns the MPI error. */
int MPIDI_UCXVMM_trap_close(struct trap* trap);

/* These give the last failure to a trap, and return false if there is none to take it. */
bool MPIDI_UCXVMM_catch_here(void);
bool MPIDI_UCXVMM_catch_for(uint64_t subject);

/* Whether the message is that of a collective which has failed. If so, that is the last failure. */
bool MPIDI_UCXVMM_has_failed(uint64_t subject);

static inline uint64_t MPIDI_UCXVMM_subject_of(struct envelope to) {
    return MPIDI_UCXVMM_tag_to(to, to.comm->recvcontext_id);
}

static inline bool MPIDI_UCXVMM_continues_a_failure(struct envelope to) {
    return MPIDI_UCXVMM_a_trap_has_failed && MPIDI_UCXVMM_has_failed(MPIDI_UCXVMM_subject_of(to));
}

#endif
