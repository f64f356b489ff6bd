/* The netmod's state inside MPICH's objects. */
#ifndef UCXVMM_PRE_H_INCLUDED
#define UCXVMM_PRE_H_INCLUDED

#include "../ucx/ucx_pre.h"

/* Room for a ucxvmm_operation. Every file of MPICH includes this header, so naming the real type
 * here would rebuild all of MPICH whenever the library's interface changes. */
typedef struct {
    void* room[8];
} MPIDI_UCXVMM_request_t;

#endif
