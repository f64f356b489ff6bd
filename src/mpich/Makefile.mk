mpi_core_sources += src/mpid/ch4/netmod/ucxvmm/ucxvmm_start_enqueue.c

if BUILD_CH4_NETMOD_UCXVMM

## This comes before ch4's own directory, so that our netmod_impl.h is the one found.
AM_CPPFLAGS += -I$(top_srcdir)/src/mpid/ch4/netmod/ucxvmm/include

## For the header that ROMIO's configure writes, and the one that it has for the standard ABI.
AM_CPPFLAGS += -I$(top_builddir)/src/mpi/romio/adio/include -I$(top_srcdir)/src/mpi/romio/include

include_HEADERS += src/mpid/ch4/netmod/ucxvmm/mpi-ext.h

mpi_core_sources += \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_accumulate.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_am.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_arithmetic.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_attach.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_barrier.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_moves.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_neighbours.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_order.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_others.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_reductions.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_restarts.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_schedule.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_stock.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_streams.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_coll_tasks.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_comms.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_copy_hooks.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_endpoints.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_enqueue.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_errors.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_external32.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_aio.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_collectives.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_guard.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_pieces.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_requests.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_file_views.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_files.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_finalize.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_handoff.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_host_copies.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_init.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_long_accumulate.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_mapped_accumulate.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_partitioned.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_progress.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_queries.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_receive.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_reduce_hooks.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_repairs.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_requests.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_rma.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_send.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_sendrecv.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_streams.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_trap.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_types.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_unqueued.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_win_start.c

external_libs += -L@ucxvmm_libdir@ -lucxvmm

## The places outside the netmod where MPICH touches the user's data. The linker ignores
## a name that a series lacks.
external_ldflags += -R@ucxvmm_libdir@ \
    -Wl,--wrap=ADIO_Open,--wrap=ADIO_Close \
    -Wl,--wrap=MPIR_Buffer_attach_impl \
    -Wl,--wrap=MPIR_Comm_attach_buffer_impl,--wrap=MPIR_Session_attach_buffer_impl \
    -Wl,--wrap=MPIR_Bsend_isend \
    -Wl,--wrap=MPIR_Coll_host_buffer_alloc \
    -Wl,--wrap=MPIR_Compare_equal \
    -Wl,--wrap=MPIR_get_supported_memory_kinds \
    -Wl,--wrap=MPIR_Isendrecv_impl,--wrap=MPIR_Isendrecv_replace_impl \
    -Wl,--wrap=MPIR_Localcopy \
    -Wl,--wrap=MPIR_Pack_impl,--wrap=MPIR_Unpack_impl \
    -Wl,--wrap=MPIR_Pack_external_size_impl \
    -Wl,--wrap=MPIR_Reduce_local \
    -Wl,--wrap=MPIR_Sendrecv_impl,--wrap=MPIR_Sendrecv_replace_impl \
    -Wl,--wrap=MPIR_Typerep_copy \
    -Wl,--wrap=MPIR_Typerep_op \
    -Wl,--wrap=MPIR_Typerep_pack \
    -Wl,--wrap=MPIR_Typerep_pack_external \
    -Wl,--wrap=MPIR_Typerep_unpack \
    -Wl,--wrap=MPIR_Typerep_unpack_external

## Collectives.
external_ldflags += \
    -Wl,--wrap=MPIR_Allgather,--wrap=MPIR_Iallgather,--wrap=MPIR_Allgather_init \
    -Wl,--wrap=MPIR_Allgatherv,--wrap=MPIR_Iallgatherv,--wrap=MPIR_Allgatherv_init \
    -Wl,--wrap=MPIR_Allreduce,--wrap=MPIR_Iallreduce,--wrap=MPIR_Allreduce_init \
    -Wl,--wrap=MPIR_Alltoall,--wrap=MPIR_Ialltoall,--wrap=MPIR_Alltoall_init \
    -Wl,--wrap=MPIR_Alltoallv,--wrap=MPIR_Ialltoallv,--wrap=MPIR_Alltoallv_init \
    -Wl,--wrap=MPIR_Alltoallw,--wrap=MPIR_Ialltoallw,--wrap=MPIR_Alltoallw_init \
    -Wl,--wrap=MPIR_Barrier \
    -Wl,--wrap=MPIR_Bcast,--wrap=MPIR_Ibcast,--wrap=MPIR_Bcast_init \
    -Wl,--wrap=MPIR_Exscan,--wrap=MPIR_Iexscan,--wrap=MPIR_Exscan_init \
    -Wl,--wrap=MPIR_Gather,--wrap=MPIR_Igather,--wrap=MPIR_Gather_init \
    -Wl,--wrap=MPIR_Gatherv,--wrap=MPIR_Igatherv,--wrap=MPIR_Gatherv_init \
    -Wl,--wrap=MPIR_Neighbor_allgather,--wrap=MPIR_Ineighbor_allgather,--wrap=MPIR_Neighbor_allgather_init \
    -Wl,--wrap=MPIR_Neighbor_allgatherv,--wrap=MPIR_Ineighbor_allgatherv,--wrap=MPIR_Neighbor_allgatherv_init \
    -Wl,--wrap=MPIR_Neighbor_alltoall,--wrap=MPIR_Ineighbor_alltoall,--wrap=MPIR_Neighbor_alltoall_init \
    -Wl,--wrap=MPIR_Neighbor_alltoallv,--wrap=MPIR_Ineighbor_alltoallv,--wrap=MPIR_Neighbor_alltoallv_init \
    -Wl,--wrap=MPIR_Neighbor_alltoallw,--wrap=MPIR_Ineighbor_alltoallw,--wrap=MPIR_Neighbor_alltoallw_init \
    -Wl,--wrap=MPIR_Reduce,--wrap=MPIR_Ireduce,--wrap=MPIR_Reduce_init \
    -Wl,--wrap=MPIR_Reduce_scatter,--wrap=MPIR_Ireduce_scatter,--wrap=MPIR_Reduce_scatter_init \
    -Wl,--wrap=MPIR_Reduce_scatter_block,--wrap=MPIR_Ireduce_scatter_block,--wrap=MPIR_Reduce_scatter_block_init \
    -Wl,--wrap=MPIR_Scan,--wrap=MPIR_Iscan,--wrap=MPIR_Scan_init \
    -Wl,--wrap=MPIR_Scatter,--wrap=MPIR_Iscatter,--wrap=MPIR_Scatter_init \
    -Wl,--wrap=MPIR_Scatterv,--wrap=MPIR_Iscatterv,--wrap=MPIR_Scatterv_init \
    -Wl,--wrap=MPIDU_Sched_progress,--wrap=MPII_Genutil_progress_hook \
    -Wl,--wrap=MPIR_Persist_coll_start,--wrap=MPIR_Persist_coll_free_cb,--wrap=MPIR_Request_free_impl

## CUDA streams.
external_ldflags += \
    -Wl,--wrap=MPID_Irecv_enqueue,--wrap=MPID_Isend_enqueue,--wrap=MPID_Waitall_enqueue \
    -Wl,--wrap=MPID_Recv_enqueue,--wrap=MPID_Send_enqueue,--wrap=MPIR_Allreduce_enqueue_impl \
    -Wl,--wrap=MPIR_Comm_dup_impl,--wrap=MPIR_Comm_dup_with_info_impl \
    -Wl,--wrap=MPIR_Start_progress_thread_impl,--wrap=MPIR_Stop_progress_thread_impl \
    -Wl,--wrap=MPIR_Stream_comm_create_impl,--wrap=MPIR_stream_comm_free \
    -Wl,--wrap=MPIR_Stream_create_impl,--wrap=MPID_Stream_free_hook

external_ldflags += -Wl,--wrap=ucp_config_read,--wrap=ucp_ep_create,--wrap=MPIDI_UCX_comm_addr_exchange

## Faults of MPICH's own.
external_ldflags += \
    -Wl,--wrap=MPII_Typerep_convert_darray \
    -Wl,--wrap=MPIR_Allreduce_intra_recursive_doubling \
    -Wl,--wrap=MPIR_Dataloop_create_indexed \
    -Wl,--wrap=MPIR_Iallreduce_intra_sched_recursive_doubling \
    -Wl,--wrap=MPIR_Igather_intra_sched_binomial,--wrap=MPIR_Iscatter_intra_sched_binomial \
    -Wl,--wrap=MPIR_Op_is_commutative \
    -Wl,--wrap=MPIR_Request_completion_processing,--wrap=MPIR_Request_get_error \
    -Wl,--wrap=MPIR_pmi_barrier,--wrap=ucp_worker_destroy

endif
