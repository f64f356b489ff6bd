/* Stands in for ch4's generated header of this name. It pulls in the stock ucx netmod with some
 * entry points renamed, and sends MPICH's calls to those to our own functions. */
#ifndef UCXVMM_NETMOD_IMPL_H_INCLUDED
#define UCXVMM_NETMOD_IMPL_H_INCLUDED

#define MPIDI_NM_isend_coll MPIDI_UCX_stock_isend_coll
#define MPIDI_NM_mpi_cancel_recv MPIDI_UCX_stock_cancel_recv
#define MPIDI_NM_mpi_cancel_send MPIDI_UCX_stock_cancel_send
#define MPIDI_NM_mpi_improbe MPIDI_UCX_stock_improbe
#define MPIDI_NM_mpi_imrecv MPIDI_UCX_stock_imrecv
#define MPIDI_NM_mpi_iprobe MPIDI_UCX_stock_iprobe
#define MPIDI_NM_mpi_irecv MPIDI_UCX_stock_irecv
#define MPIDI_NM_mpi_isend MPIDI_UCX_stock_isend
#define MPIDI_NM_mpi_issend MPIDI_UCX_stock_issend
#define MPIDI_NM_progress MPIDI_UCX_stock_progress

#include "../../ucx/netmod_inline.h"

#undef MPIDI_NM_isend_coll
#undef MPIDI_NM_mpi_cancel_recv
#undef MPIDI_NM_mpi_cancel_send
#undef MPIDI_NM_mpi_improbe
#undef MPIDI_NM_mpi_imrecv
#undef MPIDI_NM_mpi_iprobe
#undef MPIDI_NM_mpi_irecv
#undef MPIDI_NM_mpi_isend
#undef MPIDI_NM_mpi_issend
#undef MPIDI_NM_progress
#undef MPIDI_NM_init_local
#undef MPIDI_NM_post_init
#undef MPIDI_NM_mpi_finalize_hook
#undef MPIDI_NM_mpi_type_free_hook

#define MPIDI_NM_isend_coll MPIDI_UCXVMM_isend_coll
#define MPIDI_NM_mpi_cancel_recv MPIDI_UCXVMM_cancel_recv
#define MPIDI_NM_mpi_cancel_send MPIDI_UCXVMM_cancel_send
#define MPIDI_NM_mpi_improbe MPIDI_UCXVMM_improbe
#define MPIDI_NM_mpi_imrecv MPIDI_UCXVMM_imrecv
#define MPIDI_NM_mpi_iprobe MPIDI_UCXVMM_iprobe
#define MPIDI_NM_mpi_irecv MPIDI_UCXVMM_irecv
#define MPIDI_NM_mpi_isend MPIDI_UCXVMM_isend
#define MPIDI_NM_mpi_issend MPIDI_UCXVMM_issend
#define MPIDI_NM_progress MPIDI_UCXVMM_progress
#define MPIDI_NM_init_local MPIDI_UCXVMM_init_local
#define MPIDI_NM_post_init MPIDI_UCXVMM_post_init
#define MPIDI_NM_mpi_finalize_hook MPIDI_UCXVMM_finalize
#define MPIDI_NM_mpi_type_free_hook MPIDI_UCXVMM_type_free

/* Each takes its type from the function it replaces, so the compiler checks our definitions. */
__typeof__(MPIDI_UCX_stock_isend_coll) MPIDI_UCXVMM_isend_coll;
__typeof__(MPIDI_UCX_stock_cancel_recv) MPIDI_UCXVMM_cancel_recv;
__typeof__(MPIDI_UCX_stock_cancel_send) MPIDI_UCXVMM_cancel_send;
__typeof__(MPIDI_UCX_stock_improbe) MPIDI_UCXVMM_improbe;
__typeof__(MPIDI_UCX_stock_imrecv) MPIDI_UCXVMM_imrecv;
__typeof__(MPIDI_UCX_stock_iprobe) MPIDI_UCXVMM_iprobe;
__typeof__(MPIDI_UCX_stock_irecv) MPIDI_UCXVMM_irecv;
__typeof__(MPIDI_UCX_stock_isend) MPIDI_UCXVMM_isend;
__typeof__(MPIDI_UCX_stock_issend) MPIDI_UCXVMM_issend;
__typeof__(MPIDI_UCX_stock_progress) MPIDI_UCXVMM_progress;
__typeof__(MPIDI_UCX_init_local) MPIDI_UCXVMM_init_local;
__typeof__(MPIDI_UCX_post_init) MPIDI_UCXVMM_post_init;
__typeof__(MPIDI_UCX_mpi_finalize_hook) MPIDI_UCXVMM_finalize;
__typeof__(MPIDI_UCX_mpi_type_free_hook) MPIDI_UCXVMM_type_free;

#endif
