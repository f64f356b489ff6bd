## The unit tests link the core directly. The installed library hides all of it but the C names.
noinst_LTLIBRARIES = src/libcore.la
src_libcore_la_SOURCES = \
    src/api/boundary.cpp \
    src/api/boundary.hpp \
    src/api/collectives.cpp \
    src/api/local.cpp \
    src/api/messages.cpp \
    src/api/runtime.cpp \
    src/api/runtime.hpp \
    src/api/streams.cpp \
    src/api/ucxvmm.cpp \
    src/api/windows.cpp \
    src/base/bytes.hpp \
    src/base/error.cpp \
    src/base/error.hpp \
    src/base/immovable.hpp \
    src/base/least_recent.hpp \
    src/base/list.hpp \
    src/base/log.cpp \
    src/base/log.hpp \
    src/base/pool.hpp \
    src/base/ref.hpp \
    src/base/settings.cpp \
    src/base/settings.hpp \
    src/base/stats.cpp \
    src/base/stats.hpp \
    src/base/trace.cpp \
    src/base/trace.hpp \
    src/coll/merging.cpp \
    src/coll/merging.hpp \
    src/coll/schedule.cpp \
    src/coll/schedule.hpp \
    src/coll/short_allreduce.cpp \
    src/coll/short_allreduce.hpp \
    src/coll/steps.cpp \
    src/coll/steps.hpp \
    src/cuda/capture.cpp \
    src/cuda/capture.hpp \
    src/cuda/context.cpp \
    src/cuda/context.hpp \
    src/cuda/driver.cpp \
    src/cuda/driver.hpp \
    src/cuda/host_pages.cpp \
    src/cuda/host_pages.hpp \
    src/exchange/buffer_cache.cpp \
    src/exchange/buffer_cache.hpp \
    src/exchange/exchange.cpp \
    src/exchange/exchange.hpp \
    src/exchange/mapped_window.cpp \
    src/exchange/mapped_window.hpp \
    src/exchange/receives.cpp \
    src/exchange/registered_window.cpp \
    src/exchange/registered_window.hpp \
    src/exchange/sends.cpp \
    src/exchange/vci.cpp \
    src/exchange/vci.hpp \
    src/exchange/window_setup.cpp \
    src/exchange/window_setup.hpp \
    src/exchange/windows.cpp \
    src/exec/copier.cpp \
    src/exec/copier.hpp \
    src/exec/engine.cpp \
    src/exec/engine.hpp \
    src/exec/graph_cache.cpp \
    src/exec/graph_cache.hpp \
    src/exec/job_table.cpp \
    src/exec/job_table.hpp \
    src/exec/module.cpp \
    src/exec/module.hpp \
    src/exec/plan.hpp \
    src/exec/program_cache.cpp \
    src/exec/program_cache.hpp \
    src/exec/scratch.cpp \
    src/exec/scratch.hpp \
    src/exec/staging.cpp \
    src/exec/staging.hpp \
    src/exec/ticket.hpp \
    src/exec/uploader.hpp \
    src/kernel/arithmetic.hpp \
    src/kernel/copy_body.hpp \
    src/kernel/job.hpp \
    src/kernel/jobs.cpp \
    src/kernel/jobs.hpp \
    src/kernel/program.cpp \
    src/kernel/program.hpp \
    src/kernel/reduce_body.hpp \
    src/kernel/reorder.cpp \
    src/kernel/reorder.hpp \
    src/kernel/stream_allreduce.hpp \
    src/kernel/stream_body.hpp \
    src/kernel/stream_job.hpp \
    src/kernel/words.hpp \
    src/layout/blocks.hpp \
    src/layout/canonical.cpp \
    src/layout/canonical.hpp \
    src/layout/constructors.cpp \
    src/layout/constructors.hpp \
    src/layout/host_copy.cpp \
    src/layout/host_copy.hpp \
    src/layout/layout.cpp \
    src/layout/layout.hpp \
    src/layout/wire.cpp \
    src/layout/wire.hpp \
    src/link/channel.cpp \
    src/link/channel.hpp \
    src/link/chunk.cpp \
    src/link/chunk.hpp \
    src/link/inbox.hpp \
    src/link/matching.hpp \
    src/link/request.hpp \
    src/link/rma.cpp \
    src/link/rma.hpp \
    src/link/wire.cpp \
    src/link/wire.hpp \
    src/memory/classify.cpp \
    src/memory/classify.hpp \
    src/memory/mapping.cpp \
    src/memory/mapping.hpp \
    src/memory/own.cpp \
    src/memory/own.hpp \
    src/mpi/constructors.cpp \
    src/mpi/constructors.hpp \
    src/mpi/types.cpp \
    src/mpi/types.hpp \
    src/peer/exports.cpp \
    src/peer/exports.hpp \
    src/peer/imports.cpp \
    src/peer/imports.hpp \
    src/peer/mailbox.cpp \
    src/peer/mailbox.hpp \
    src/peer/node.cpp \
    src/peer/node.hpp \
    src/peer/own_handles.cpp \
    src/peer/own_handles.hpp \
    src/peer/pools.cpp \
    src/peer/pools.hpp \
    src/peer/shared_pages.cpp \
    src/peer/shared_pages.hpp \
    src/peer/vmm.cpp \
    src/peer/vmm.hpp \
    src/peer/window_locks.hpp \
    src/proto/backoff.hpp \
    src/proto/buffer.cpp \
    src/proto/buffer.hpp \
    src/proto/choice.cpp \
    src/proto/choice.hpp \
    src/proto/direct.cpp \
    src/proto/direct.hpp \
    src/proto/direct_write.cpp \
    src/proto/eager.cpp \
    src/proto/generic_datatype.cpp \
    src/proto/generic_datatype.hpp \
    src/proto/mapped.cpp \
    src/proto/mapped.hpp \
    src/proto/offer_board.hpp \
    src/proto/peer.hpp \
    src/proto/pipeline.cpp \
    src/proto/pipelined.hpp \
    src/proto/pipelined_receive.cpp \
    src/proto/pipelined_send.cpp \
    src/proto/protocol.cpp \
    src/proto/protocol.hpp \
    src/proto/relay.cpp \
    src/proto/rma.cpp \
    src/proto/rma.hpp \
    src/proto/sharing.cpp \
    src/proto/sharing.hpp \
    src/proto/speculative.cpp \
    src/proto/tagged.cpp \
    src/proto/tagged.hpp \
    src/proto/transfer.cpp \
    src/proto/transfer.hpp \
    src/proto/worker.cpp \
    src/proto/worker.hpp \
    src/proto/zero_copy.cpp \
    src/registration/nics.cpp \
    src/registration/nics.hpp \
    src/registration/plan.cpp \
    src/registration/plan.hpp \
    src/registration/registrar.cpp \
    src/registration/registrar.hpp \
    src/registration/ucx_options.cpp \
    src/registration/ucx_options.hpp \
    src/stream/allreduce.cpp \
    src/stream/allreduce.hpp \
    src/stream/arena.cpp \
    src/stream/arena.hpp \
    src/stream/direct.cpp \
    src/stream/direct.hpp \
    src/stream/group.cpp \
    src/stream/group.hpp \
    src/stream/message.cpp \
    src/stream/message.hpp \
    src/stream/offer.cpp \
    src/stream/offer.hpp \
    src/stream/pairing.cpp \
    src/stream/pairing.hpp \
    src/stream/requests.cpp \
    src/stream/service.cpp \
    src/stream/service.hpp \
    src/stream/step.cpp \
    src/stream/step.hpp \
    src/stream/stream.cpp \
    src/stream/stream.hpp \
    src/stream/streams.cpp \
    src/stream/streams.hpp \
    src/stream/unqueued.cpp \
    src/stream/unqueued.hpp \
    src/stream/waiting_blocks.hpp \
    src/stream/work.cpp \
    src/stream/work.hpp
nodist_src_libcore_la_SOURCES = src/kernel/kernels_fatbin.c src/kernel/stream_kernels_fatbin.c
## A message passes through a dozen files, and inlining across them saves a seventh of its work.
src_libcore_la_CXXFLAGS = $(AM_CXXFLAGS) -fno-semantic-interposition -flto=auto
src_libcore_la_LIBADD = $(UCX_LIBS) $(VERBS_LIBS) -ldl -lpthread

src/kernel/kernels_fatbin.c: FATBIN_SYMBOL = embedded_copy_kernels
src/kernel/stream_kernels_fatbin.c: FATBIN_SYMBOL = embedded_stream_kernels
$(nodist_src_libcore_la_SOURCES): NVCCFLAGS += --fmad=false
$(nodist_src_libcore_la_SOURCES): src/kernel/arithmetic.hpp src/kernel/reduce_body.hpp src/kernel/job.hpp \
    src/kernel/copy_body.hpp src/kernel/words.hpp src/kernel/global_memory.cuh
src/kernel/stream_kernels_fatbin.c: src/kernel/stream_allreduce.hpp src/kernel/stream_body.hpp \
    src/kernel/stream_job.hpp

## Naming a C++ source has libtool link with the C++ compiler.
lib_LTLIBRARIES = src/libucxvmm.la
src_libucxvmm_la_SOURCES =
nodist_EXTRA_src_libucxvmm_la_SOURCES = none.cpp
src_libucxvmm_la_LIBADD = src/libcore.la
src_libucxvmm_la_LDFLAGS = -flto=auto -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/libucxvmm.map
EXTRA_src_libucxvmm_la_DEPENDENCIES = src/libucxvmm.map

pkginclude_HEADERS = include/ucxvmm/ucxvmm.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = src/ucxvmm.pc

dist_man1_MANS = src/tools/ucxvmm-graft.1 src/tools/ucxvmm-info.1

bin_PROGRAMS = src/tools/ucxvmm-info
src_tools_ucxvmm_info_SOURCES = \
    src/tools/info.cpp \
    src/tools/info_check.cpp \
    src/tools/info_check.hpp
src_tools_ucxvmm_info_LDADD = src/libcore.la

## What ucxvmm-graft copies into MPICH.
netmoddir = $(pkgdatadir)/netmod
netmodincludedir = $(netmoddir)/include
netmodapidir = $(netmoddir)/ucxvmm
dist_netmod_DATA = \
    src/mpich/Makefile.mk \
    src/mpich/compat/edits.sh \
    src/mpich/compat/widths.sh \
    src/mpich/compat/mpi-ext.h \
    src/mpich/compat/ucxvmm_api.txt \
    src/mpich/compat/ucxvmm_coll_order.c \
    src/mpich/compat/ucxvmm_coll_restarts.c \
    src/mpich/compat/ucxvmm_f08.py \
    src/mpich/compat/ucxvmm_in_romio.h \
    src/mpich/compat/ucxvmm_mpl.h \
    src/mpich/compat/ucxvmm_repairs.c \
    src/mpich/compat/ucxvmm_requests.c \
    src/mpich/compat/ucxvmm_romio.h \
    src/mpich/compat/ucxvmm_sections.h \
    src/mpich/compat/ucxvmm_self.h \
    src/mpich/compat/ucxvmm_versions.h \
    src/mpich/compat/ucxvmm_win_start.c \
    src/mpich/hooks/ucxvmm_attach.c \
    src/mpich/hooks/ucxvmm_barrier.c \
    src/mpich/hooks/ucxvmm_coll.h \
    src/mpich/hooks/ucxvmm_coll_moves.c \
    src/mpich/hooks/ucxvmm_coll_neighbours.c \
    src/mpich/hooks/ucxvmm_coll_others.c \
    src/mpich/hooks/ucxvmm_coll_reductions.c \
    src/mpich/hooks/ucxvmm_coll_schedule.c \
    src/mpich/hooks/ucxvmm_coll_stock.c \
    src/mpich/hooks/ucxvmm_coll_streams.c \
    src/mpich/hooks/ucxvmm_coll_tasks.c \
    src/mpich/hooks/ucxvmm_copy_hooks.c \
    src/mpich/hooks/ucxvmm_enqueue.c \
    src/mpich/hooks/ucxvmm_external32.c \
    src/mpich/hooks/ucxvmm_file_aio.c \
    src/mpich/hooks/ucxvmm_file_collectives.c \
    src/mpich/hooks/ucxvmm_file_guard.c \
    src/mpich/hooks/ucxvmm_file_pieces.c \
    src/mpich/hooks/ucxvmm_file_requests.c \
    src/mpich/hooks/ucxvmm_file_views.c \
    src/mpich/hooks/ucxvmm_files.c \
    src/mpich/hooks/ucxvmm_files.h \
    src/mpich/hooks/ucxvmm_host_copies.c \
    src/mpich/hooks/ucxvmm_queries.c \
    src/mpich/hooks/ucxvmm_reduce_hooks.c \
    src/mpich/hooks/ucxvmm_sendrecv.c \
    src/mpich/hooks/ucxvmm_start_enqueue.c \
    src/mpich/hooks/ucxvmm_streams.c \
    src/mpich/hooks/ucxvmm_streams.h \
    src/mpich/hooks/ucxvmm_trap.c \
    src/mpich/hooks/ucxvmm_trap.h \
    src/mpich/netmod/ucxvmm_accumulate.c \
    src/mpich/netmod/ucxvmm_am.c \
    src/mpich/netmod/ucxvmm_am.h \
    src/mpich/netmod/ucxvmm_arithmetic.c \
    src/mpich/netmod/ucxvmm_comms.c \
    src/mpich/netmod/ucxvmm_endpoints.c \
    src/mpich/netmod/ucxvmm_errors.c \
    src/mpich/netmod/ucxvmm_finalize.c \
    src/mpich/netmod/ucxvmm_handoff.c \
    src/mpich/netmod/ucxvmm_handoff.h \
    src/mpich/netmod/ucxvmm_impl.h \
    src/mpich/netmod/ucxvmm_init.c \
    src/mpich/netmod/ucxvmm_long_accumulate.c \
    src/mpich/netmod/ucxvmm_mapped_accumulate.c \
    src/mpich/netmod/ucxvmm_partitioned.c \
    src/mpich/netmod/ucxvmm_pre.h \
    src/mpich/netmod/ucxvmm_progress.c \
    src/mpich/netmod/ucxvmm_receive.c \
    src/mpich/netmod/ucxvmm_rma.c \
    src/mpich/netmod/ucxvmm_send.c \
    src/mpich/netmod/ucxvmm_types.c \
    src/mpich/netmod/ucxvmm_unqueued.c \
    src/mpich/subconfigure.m4
dist_netmodinclude_DATA = src/mpich/netmod/netmod_impl.h
dist_netmodapi_DATA = include/ucxvmm/netmod.h include/ucxvmm/netmod_streams.h include/ucxvmm/ucxvmm.h

bin_SCRIPTS = src/tools/ucxvmm-graft
src/tools/ucxvmm-graft: src/tools/ucxvmm-graft.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed -e 's|[@]PACKAGE_VERSION@|$(PACKAGE_VERSION)|' -e 's|[@]libdir@|$(libdir)|' \
	    -e 's|[@]netmoddir@|$(netmoddir)|' $< >$@ && chmod +x $@

EXTRA_DIST += src/kernel/global_memory.cuh src/kernel/kernels.cu src/kernel/stream_kernels.cu \
    src/libucxvmm.map src/tools/ucxvmm-graft.in
CLEANFILES += $(nodist_src_libcore_la_SOURCES) $(bin_SCRIPTS)
