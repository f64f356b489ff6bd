/* Stands in for ch4's generated header of this name. It pulls in the stock ucx netmod with some
 * entry points renamed, and sends MPICH's calls to those to our own functions. */
#ifndef UCXVMM_NETMOD_IMPL_H_INCLUDED
#define UCXVMM_NETMOD_IMPL_H_INCLUDED

#include "../ucxvmm_versions.h"

#define MPIDI_NM_am_can_do_tag MPIDI_UCX_stock_am_can_do_tag
#define MPIDI_NM_am_isend MPIDI_UCX_stock_am_isend
#define MPIDI_NM_am_isend_reply MPIDI_UCX_stock_am_isend_reply
#define MPIDI_NM_am_send_hdr_reply MPIDI_UCX_stock_am_send_hdr_reply
#define MPIDI_NM_mpi_accumulate MPIDI_UCX_stock_accumulate
#define MPIDI_NM_mpi_cancel_recv MPIDI_UCX_stock_cancel_recv
#define MPIDI_NM_mpi_cancel_send MPIDI_UCX_stock_cancel_send
#define MPIDI_NM_mpi_compare_and_swap MPIDI_UCX_stock_compare_and_swap
#define MPIDI_NM_mpi_fetch_and_op MPIDI_UCX_stock_fetch_and_op
#define MPIDI_NM_mpi_get MPIDI_UCX_stock_get
#define MPIDI_NM_mpi_get_accumulate MPIDI_UCX_stock_get_accumulate
#define MPIDI_NM_mpi_improbe MPIDI_UCX_stock_improbe
#define MPIDI_NM_mpi_imrecv MPIDI_UCX_stock_imrecv
#define MPIDI_NM_mpi_iprobe MPIDI_UCX_stock_iprobe
#define MPIDI_NM_mpi_irecv MPIDI_UCX_stock_irecv
#define MPIDI_NM_mpi_isend MPIDI_UCX_stock_isend
#define MPIDI_NM_mpi_put MPIDI_UCX_stock_put
#define MPIDI_NM_mpi_raccumulate MPIDI_UCX_stock_raccumulate
#define MPIDI_NM_mpi_rget MPIDI_UCX_stock_rget
#define MPIDI_NM_mpi_rget_accumulate MPIDI_UCX_stock_rget_accumulate
#define MPIDI_NM_mpi_rput MPIDI_UCX_stock_rput
#define MPIDI_NM_mpi_win_complete MPIDI_UCX_stock_win_complete
#define MPIDI_NM_mpi_win_fence MPIDI_UCX_stock_win_fence
#define MPIDI_NM_mpi_win_flush MPIDI_UCX_stock_win_flush
#define MPIDI_NM_mpi_win_flush_all MPIDI_UCX_stock_win_flush_all
#define MPIDI_NM_mpi_win_flush_local MPIDI_UCX_stock_win_flush_local
#define MPIDI_NM_mpi_win_flush_local_all MPIDI_UCX_stock_win_flush_local_all
#define MPIDI_NM_mpi_win_lock MPIDI_UCX_stock_win_lock
#define MPIDI_NM_mpi_win_lock_all MPIDI_UCX_stock_win_lock_all
#define MPIDI_NM_mpi_win_start MPIDI_UCX_stock_win_start
#define MPIDI_NM_mpi_win_sync MPIDI_UCX_stock_win_sync
#define MPIDI_NM_mpi_win_unlock MPIDI_UCX_stock_win_unlock
#define MPIDI_NM_mpi_win_unlock_all MPIDI_UCX_stock_win_unlock_all
#define MPIDI_NM_progress MPIDI_UCX_stock_progress

/* With this, stock active messages would hand GPU addresses to UCX. Without it they are packed. */
#include "../../ucx/ucx_impl.h"
#undef HAVE_UCP_AM_NBX

#include "../../ucx/netmod_inline.h"

#undef MPIDI_NM_am_can_do_tag
#undef MPIDI_NM_am_isend
#undef MPIDI_NM_am_isend_reply
#undef MPIDI_NM_am_send_hdr_reply
#undef MPIDI_NM_mpi_accumulate
#undef MPIDI_NM_mpi_cancel_recv
#undef MPIDI_NM_mpi_cancel_send
#undef MPIDI_NM_mpi_compare_and_swap
#undef MPIDI_NM_mpi_fetch_and_op
#undef MPIDI_NM_mpi_get
#undef MPIDI_NM_mpi_get_accumulate
#undef MPIDI_NM_mpi_improbe
#undef MPIDI_NM_mpi_imrecv
#undef MPIDI_NM_mpi_iprobe
#undef MPIDI_NM_mpi_irecv
#undef MPIDI_NM_mpi_isend
#undef MPIDI_NM_mpi_put
#undef MPIDI_NM_mpi_raccumulate
#undef MPIDI_NM_mpi_rget
#undef MPIDI_NM_mpi_rget_accumulate
#undef MPIDI_NM_mpi_rput
#undef MPIDI_NM_mpi_win_complete
#undef MPIDI_NM_mpi_win_fence
#undef MPIDI_NM_mpi_win_flush
#undef MPIDI_NM_mpi_win_flush_all
#undef MPIDI_NM_mpi_win_flush_local
#undef MPIDI_NM_mpi_win_flush_local_all
#undef MPIDI_NM_mpi_win_lock
#undef MPIDI_NM_mpi_win_lock_all
#undef MPIDI_NM_mpi_win_start
#undef MPIDI_NM_mpi_win_sync
#undef MPIDI_NM_mpi_win_unlock
#undef MPIDI_NM_mpi_win_unlock_all
#undef MPIDI_NM_progress
#undef MPIDI_NM_init_local
#undef MPIDI_NM_mpi_comm_commit_pre_hook
#undef MPIDI_NM_mpi_comm_free_hook
#undef MPIDI_NM_mpi_finalize_hook
#undef MPIDI_NM_mpi_type_free_hook
#undef MPIDI_NM_mpi_win_create_hook
#undef MPIDI_NM_mpi_win_allocate_hook
#undef MPIDI_NM_mpi_win_allocate_shared_hook
#undef MPIDI_NM_mpi_win_create_dynamic_hook
#undef MPIDI_NM_mpi_win_free_hook

#define MPIDI_NM_mpi_accumulate MPIDI_UCXVMM_accumulate
#define MPIDI_NM_mpi_cancel_recv MPIDI_UCXVMM_cancel_recv
#define MPIDI_NM_mpi_cancel_send MPIDI_UCXVMM_cancel_send
#define MPIDI_NM_mpi_compare_and_swap MPIDI_UCXVMM_compare_and_swap
#define MPIDI_NM_mpi_fetch_and_op MPIDI_UCXVMM_fetch_and_op
#define MPIDI_NM_mpi_get MPIDI_UCXVMM_get
#define MPIDI_NM_mpi_get_accumulate MPIDI_UCXVMM_get_accumulate
#define MPIDI_NM_mpi_improbe MPIDI_UCXVMM_improbe
#define MPIDI_NM_mpi_imrecv MPIDI_UCXVMM_imrecv
#define MPIDI_NM_mpi_iprobe MPIDI_UCXVMM_iprobe
#define MPIDI_NM_mpi_irecv MPIDI_UCXVMM_irecv
#define MPIDI_NM_mpi_isend MPIDI_UCXVMM_isend
#define MPIDI_NM_mpi_put MPIDI_UCXVMM_put
#define MPIDI_NM_mpi_raccumulate MPIDI_UCXVMM_raccumulate
#define MPIDI_NM_mpi_rget MPIDI_UCXVMM_rget
#define MPIDI_NM_mpi_rget_accumulate MPIDI_UCXVMM_rget_accumulate
#define MPIDI_NM_mpi_rput MPIDI_UCXVMM_rput
#define MPIDI_NM_mpi_win_complete MPIDI_UCXVMM_win_complete
#define MPIDI_NM_mpi_win_fence MPIDI_UCXVMM_win_fence
#define MPIDI_NM_mpi_win_flush MPIDI_UCXVMM_win_flush
#define MPIDI_NM_mpi_win_flush_all MPIDI_UCXVMM_win_flush_all
#define MPIDI_NM_mpi_win_flush_local MPIDI_UCXVMM_win_flush_local
#define MPIDI_NM_mpi_win_flush_local_all MPIDI_UCXVMM_win_flush_local_all
#define MPIDI_NM_mpi_win_lock MPIDI_UCXVMM_win_lock
#define MPIDI_NM_mpi_win_lock_all MPIDI_UCXVMM_win_lock_all
#define MPIDI_NM_mpi_win_start MPIDI_UCXVMM_win_start
#define MPIDI_NM_mpi_win_sync MPIDI_UCXVMM_win_sync
#define MPIDI_NM_mpi_win_unlock MPIDI_UCXVMM_win_unlock
#define MPIDI_NM_mpi_win_unlock_all MPIDI_UCXVMM_win_unlock_all
#define MPIDI_NM_progress MPIDI_UCXVMM_progress
#define MPIDI_NM_init_local MPIDI_UCXVMM_init_local
#define MPIDI_NM_mpi_comm_commit_pre_hook MPIDI_UCXVMM_comm_begun
#define MPIDI_NM_mpi_comm_free_hook MPIDI_UCXVMM_comm_ended
#define MPIDI_NM_mpi_finalize_hook MPIDI_UCXVMM_finalize
#define MPIDI_NM_mpi_type_free_hook MPIDI_UCXVMM_type_free
#define MPIDI_NM_mpi_win_create_hook MPIDI_UCXVMM_win_create
#define MPIDI_NM_mpi_win_allocate_hook MPIDI_UCXVMM_win_allocate
#define MPIDI_NM_mpi_win_allocate_shared_hook MPIDI_UCXVMM_win_allocate_shared
#define MPIDI_NM_mpi_win_create_dynamic_hook MPIDI_UCXVMM_win_create_dynamic
#define MPIDI_NM_mpi_win_free_hook MPIDI_UCXVMM_win_free

/* Each takes its type from the function it replaces, so the compiler checks our definitions. */
__typeof__(MPIDI_UCX_stock_accumulate) MPIDI_UCXVMM_accumulate;
__typeof__(MPIDI_UCX_stock_am_isend) MPIDI_UCXVMM_am_isend;
__typeof__(MPIDI_UCX_stock_am_send_hdr_reply) MPIDI_UCXVMM_am_reply;
__typeof__(MPIDI_UCX_stock_cancel_recv) MPIDI_UCXVMM_cancel_recv;
__typeof__(MPIDI_UCX_stock_cancel_send) MPIDI_UCXVMM_cancel_send;
__typeof__(MPIDI_UCX_stock_compare_and_swap) MPIDI_UCXVMM_compare_and_swap;
__typeof__(MPIDI_UCX_stock_fetch_and_op) MPIDI_UCXVMM_fetch_and_op;
__typeof__(MPIDI_UCX_stock_get) MPIDI_UCXVMM_get;
__typeof__(MPIDI_UCX_stock_get_accumulate) MPIDI_UCXVMM_get_accumulate;
__typeof__(MPIDI_UCX_stock_improbe) MPIDI_UCXVMM_improbe;
__typeof__(MPIDI_UCX_stock_imrecv) MPIDI_UCXVMM_imrecv;
__typeof__(MPIDI_UCX_stock_iprobe) MPIDI_UCXVMM_iprobe;
__typeof__(MPIDI_UCX_stock_irecv) MPIDI_UCXVMM_irecv;
__typeof__(MPIDI_UCX_stock_isend) MPIDI_UCXVMM_isend;
__typeof__(MPIDI_UCX_stock_put) MPIDI_UCXVMM_put;
__typeof__(MPIDI_UCX_stock_raccumulate) MPIDI_UCXVMM_raccumulate;
__typeof__(MPIDI_UCX_stock_rget) MPIDI_UCXVMM_rget;
__typeof__(MPIDI_UCX_stock_rget_accumulate) MPIDI_UCXVMM_rget_accumulate;
__typeof__(MPIDI_UCX_stock_rput) MPIDI_UCXVMM_rput;
__typeof__(MPIDI_UCX_stock_win_complete) MPIDI_UCXVMM_win_complete;
__typeof__(MPIDI_UCX_stock_win_fence) MPIDI_UCXVMM_win_fence;
__typeof__(MPIDI_UCX_stock_win_flush) MPIDI_UCXVMM_win_flush;
__typeof__(MPIDI_UCX_stock_win_flush_all) MPIDI_UCXVMM_win_flush_all;
__typeof__(MPIDI_UCX_stock_win_flush_local) MPIDI_UCXVMM_win_flush_local;
__typeof__(MPIDI_UCX_stock_win_flush_local_all) MPIDI_UCXVMM_win_flush_local_all;
__typeof__(MPIDI_UCX_stock_win_lock) MPIDI_UCXVMM_win_lock;
__typeof__(MPIDI_UCX_stock_win_lock_all) MPIDI_UCXVMM_win_lock_all;
__typeof__(MPIDI_UCX_stock_win_start) MPIDI_UCXVMM_win_start;
__typeof__(MPIDI_UCX_stock_win_sync) MPIDI_UCXVMM_win_sync;
__typeof__(MPIDI_UCX_stock_win_unlock) MPIDI_UCXVMM_win_unlock;
__typeof__(MPIDI_UCX_stock_win_unlock_all) MPIDI_UCXVMM_win_unlock_all;
__typeof__(MPIDI_UCX_stock_progress) MPIDI_UCXVMM_progress;
__typeof__(MPIDI_UCX_init_local) MPIDI_UCXVMM_init_local;
__typeof__(MPIDI_UCX_mpi_comm_commit_pre_hook) MPIDI_UCXVMM_comm_begun;
__typeof__(MPIDI_UCX_mpi_comm_free_hook) MPIDI_UCXVMM_comm_ended;
__typeof__(MPIDI_UCX_mpi_finalize_hook) MPIDI_UCXVMM_finalize;
__typeof__(MPIDI_UCX_mpi_type_free_hook) MPIDI_UCXVMM_type_free;
__typeof__(MPIDI_UCX_mpi_win_create_hook) MPIDI_UCXVMM_win_create;
__typeof__(MPIDI_UCX_mpi_win_allocate_hook) MPIDI_UCXVMM_win_allocate;
__typeof__(MPIDI_UCX_mpi_win_allocate_shared_hook) MPIDI_UCXVMM_win_allocate_shared;
__typeof__(MPIDI_UCX_mpi_win_create_dynamic_hook) MPIDI_UCXVMM_win_create_dynamic;
__typeof__(MPIDI_UCX_mpi_win_free_hook) MPIDI_UCXVMM_win_free;

#if MPIDI_UCXVMM_CONNECTS_BY_COMM
#undef MPIDI_NM_comm_set_vcis
#undef MPIDI_NM_mpi_comm_commit_post_hook
#define MPIDI_NM_comm_set_vcis MPIDI_UCXVMM_comm_set_vcis
#define MPIDI_NM_mpi_comm_commit_post_hook MPIDI_UCXVMM_comm_made
__typeof__(MPIDI_UCX_comm_set_vcis) MPIDI_UCXVMM_comm_set_vcis;
__typeof__(MPIDI_UCX_mpi_comm_commit_post_hook) MPIDI_UCXVMM_comm_made;
#else
#undef MPIDI_NM_post_init
#define MPIDI_NM_post_init MPIDI_UCXVMM_post_init
__typeof__(MPIDI_UCX_post_init) MPIDI_UCXVMM_post_init;
#endif

#if MPIDI_UCXVMM_TAGGED_ACTIVE_MESSAGES
/* Those too would hand GPU addresses to UCX. */
MPL_STATIC_INLINE_PREFIX bool MPIDI_NM_am_can_do_tag(MPIDI_UCXVMM_TAGGED_PARAMETERS) {
    return false;
}
#endif

/* Code that comes before this header already calls these three, so they keep their names. */
MPL_STATIC_INLINE_PREFIX int MPIDI_NM_am_isend(int rank, MPIR_Comm* comm, int handler,
                                               const void* header, MPI_Aint header_size,
                                               const void* address, MPI_Aint count,
                                               MPI_Datatype type, int vci, int peer_vci,
                                               MPIR_Request* request) {
    return MPIDI_UCXVMM_am_isend(rank, comm, handler, header, header_size, address, count, type,
                                 vci, peer_vci, request);
}

MPL_STATIC_INLINE_PREFIX int MPIDI_NM_am_isend_reply(MPIR_Comm* comm, int rank, int handler,
                                                     const void* header, MPI_Aint header_size,
                                                     const void* address, MPI_Aint count,
                                                     MPI_Datatype type, int vci, int peer_vci,
                                                     MPIR_Request* request) {
    return MPIDI_UCXVMM_am_isend(rank, comm, handler, header, header_size, address, count, type,
                                 vci, peer_vci, request);
}

MPL_STATIC_INLINE_PREFIX int MPIDI_NM_am_send_hdr_reply(MPIR_Comm* comm, int rank, int handler,
                                                        const void* header, MPI_Aint header_size,
                                                        int vci, int peer_vci) {
    return MPIDI_UCXVMM_am_reply(comm, rank, handler, header, header_size, vci, peer_vci);
}

#endif
