## The simulated driver. -rpath makes libtool build a shared library, which is never installed.
EXTRA_LTLIBRARIES = test/sim/libcuda.la test/libsupport.la
test_sim_libcuda_la_SOURCES = \
    test/sim/address_space.cpp \
    test/sim/address_space.hpp \
    test/sim/calls.cpp \
    test/sim/calls.hpp \
    test/sim/capture.cpp \
    test/sim/capture.hpp \
    test/sim/control.hpp \
    test/sim/device.cpp \
    test/sim/device.hpp \
    test/sim/kernels.cpp \
    test/sim/memory.cpp \
    test/sim/physical.cpp \
    test/sim/physical.hpp \
    test/sim/pointer.cpp \
    test/sim/pools.cpp \
    test/sim/stream.cpp \
    test/sim/vmm.cpp
test_sim_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
test_sim_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1:0:0 -export-symbols-regex '^cu'

test_libsupport_la_SOURCES = \
    test/support/checks.hpp \
    test/support/draw.cpp \
    test/support/draw.hpp \
    test/support/gpu.cpp \
    test/support/gpu.hpp \
    test/support/limit.hpp \
    test/support/report.cpp \
    test/support/report.hpp \
    test/support/spinner.cpp \
    test/support/spinner.hpp
nodist_test_libsupport_la_SOURCES = test/support/wait_for_flag_fatbin.c
test_libsupport_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
test/support/wait_for_flag_fatbin.c: FATBIN_SYMBOL = embedded_wait_for_flag

EXTRA_LTLIBRARIES += test/profiler.la
test_profiler_la_SOURCES = test/profiler.cpp
test_profiler_la_LDFLAGS = $(PRELOAD_LINKING)

EXTRA_LTLIBRARIES += test/bad_receive.la
test_bad_receive_la_SOURCES = test/bad_receive.cpp
test_bad_receive_la_CPPFLAGS = $(MPI_CPPFLAGS)
test_bad_receive_la_LDFLAGS = $(PRELOAD_LINKING)

EXTRA_LTLIBRARIES += test/for_ucx.la
test_for_ucx_la_SOURCES = test/sim/for_ucx.cpp
test_for_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
test_for_ucx_la_LDFLAGS = $(PRELOAD_LINKING)

## Tests are built without optimisation, which would take minutes more.
test/unit/%.o test/mpi/%.o: CXXFLAGS += -O0 -g1

EXTRA_PROGRAMS += test/find_gpu test/unit/tests test/mpi/tests test/host_only test/jobs \
    test/starved test/static_runtime test/out_of_memory
test_find_gpu_SOURCES = test/find_gpu.cpp
test_find_gpu_LDADD = $(CUDA_LIBS)
test_find_gpu_LDFLAGS = -no-install

test_unit_tests_SOURCES = \
    acceptance/report.cpp \
    acceptance/rounds.cpp \
    acceptance/summary.cpp \
    test/unit/check_test.cpp \
    test/unit/classify_test.cpp \
    test/unit/collective_test.cpp \
    test/unit/contract_test.cpp \
    test/unit/copier_test.cpp \
    test/unit/decisions_test.cpp \
    test/unit/exports_test.cpp \
    test/unit/layout_test.cpp \
    test/unit/loopback.hpp \
    test/unit/mailbox_test.cpp \
    test/unit/main.cpp \
    test/unit/matching_test.cpp \
    test/unit/pieces_test.cpp \
    test/unit/plan_test.cpp \
    test/unit/public_test.cpp \
    test/unit/random_layout.hpp \
    test/unit/registration_test.cpp \
    test/unit/ucx_context.hpp \
    test/unit/ucx_test.cpp \
    test/unit/vci_test.cpp \
    test/unit/waiting_blocks_test.cpp \
    test/unit/wire_test.cpp \
    test/unit/zero_copy_test.cpp
test_unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
test_unit_tests_LDADD = test/libsupport.la src/libcore.la $(GTEST_LIBS) $(CUDA_LIBS)
test_unit_tests_LDFLAGS = -no-install

test_mpi_tests_SOURCES = \
    test/mpi/accumulates_test.cpp \
    test/mpi/allocations.cpp \
    test/mpi/allocations.hpp \
    test/mpi/arithmetic_test.cpp \
    test/mpi/collectives_test.cpp \
    test/mpi/communicators_test.cpp \
    test/mpi/costs_test.cpp \
    test/mpi/datatypes_test.cpp \
    test/mpi/every_collective.cpp \
    test/mpi/every_collective.hpp \
    test/mpi/external32_test.cpp \
    test/mpi/failed_collectives_test.cpp \
    test/mpi/failed_copies_test.cpp \
    test/mpi/failed_files_test.cpp \
    test/mpi/failed_modes_test.cpp \
    test/mpi/faults_test.cpp \
    test/mpi/files.hpp \
    test/mpi/files_test.cpp \
    test/mpi/fixture.cpp \
    test/mpi/fixture.hpp \
    test/mpi/full_device_test.cpp \
    test/mpi/group.cpp \
    test/mpi/group.hpp \
    test/mpi/growth_test.cpp \
    test/mpi/host_windows_test.cpp \
    test/mpi/large_counts_test.cpp \
    test/mpi/large_files_test.cpp \
    test/mpi/lifetime_test.cpp \
    test/mpi/limits_test.cpp \
    test/mpi/main.cpp \
    test/mpi/matching_test.cpp \
    test/mpi/memory_test.cpp \
    test/mpi/modes_test.cpp \
    test/mpi/neighbours_test.cpp \
    test/mpi/on_stream.cpp \
    test/mpi/on_stream.hpp \
    test/mpi/other_calls_test.cpp \
    test/mpi/persistent_test.cpp \
    test/mpi/pools_test.cpp \
    test/mpi/pressure_test.cpp \
    test/mpi/progress_test.cpp \
    test/mpi/random_type.cpp \
    test/mpi/random_type.hpp \
    test/mpi/reduction_operands_test.cpp \
    test/mpi/reductions.hpp \
    test/mpi/reductions_test.cpp \
    test/mpi/registered_windows_test.cpp \
    test/mpi/requests_test.cpp \
    test/mpi/routes_test.cpp \
    test/mpi/soak_test.cpp \
    test/mpi/speculative_test.cpp \
    test/mpi/stream_collectives_test.cpp \
    test/mpi/stream_direct_test.cpp \
    test/mpi/stream_endings_test.cpp \
    test/mpi/stream_memory_test.cpp \
    test/mpi/stream_messages_test.cpp \
    test/mpi/stream_requests_test.cpp \
    test/mpi/warm_test.cpp \
    test/mpi/window.hpp \
    test/mpi/windows.hpp \
    test/mpi/windows_test.cpp
test_mpi_tests_CPPFLAGS = $(MPI_CPPFLAGS)
test_mpi_tests_LDADD = test/libsupport.la $(MPI_LIBS) -lucxvmm $(GTEST_LIBS) -ldl
test_mpi_tests_LDFLAGS = $(MPI_LINKING)

test_host_only_SOURCES = test/host_only.cpp
test_host_only_CPPFLAGS = $(MPI_CPPFLAGS)
test_host_only_LDADD = -L$(mpidir)/lib -lmpi -ldl
test_host_only_LDFLAGS = $(MPI_LINKING)

test_starved_SOURCES = test/starved.cpp
test_starved_CPPFLAGS = $(MPI_CPPFLAGS)
test_starved_LDADD = $(test_jobs_LDADD)
test_starved_LDFLAGS = $(MPI_LINKING)

test_jobs_SOURCES = test/jobs.cpp
test_jobs_CPPFLAGS = $(MPI_CPPFLAGS)
test_jobs_LDADD = test/libsupport.la $(MPI_LIBS) $(GTEST_LIBS) -ldl
test_jobs_LDFLAGS = $(MPI_LINKING)

test_out_of_memory_SOURCES = test/out_of_memory.cpp test/mpi/allocations.cpp
test_out_of_memory_CPPFLAGS = $(MPI_CPPFLAGS)
test_out_of_memory_LDADD = $(test_mpi_tests_LDADD)
test_out_of_memory_LDFLAGS = $(MPI_LINKING)

test_static_runtime_SOURCES = test/static_runtime.cpp
test_static_runtime_CPPFLAGS = $(MPI_CPPFLAGS)
test_static_runtime_LDADD = -L$(mpidir)/lib -lmpi $(CUDART_LIBS)
test_static_runtime_LDFLAGS = $(MPI_LINKING)

## libFuzzer comes with Clang, which therefore compiles all that is fuzzed.
FUZZED = test/fuzz/decoder src/kernel/jobs src/kernel/program src/layout/canonical src/layout/layout \
    src/layout/wire src/link/wire src/base/error
FUZZ = clang++ -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
test/fuzz/decoder: $(FUZZED:%=$(srcdir)/%.cpp) src/libcore.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FUZZ) $(AM_CPPFLAGS) -I$(srcdir) $(filter %.cpp,$^) -o $@

.PHONY: programs unit-programs check-rdma
if HAVE_TEST_LIBRARIES
programs: $(EXTRA_LTLIBRARIES) $(EXTRA_PROGRAMS) $(WITH_FORTRAN) examples/jacobi
unit-programs: test/sim/libcuda.la test/find_gpu test/unit/tests
else
programs unit-programs:
	@echo "The tests need GoogleTest and RapidCheck. Install the packages libgtest-dev and" \
	    "librapidcheck-dev, and run configure again." >&2; exit 1
endif

## MPICH is built after this library, so a first check finds none.
check-local:
	@if $(mpidir)/bin/mpichversion 2>/dev/null | grep -q ch4:ucxvmm; then \
	    $(MAKE) $(AM_MAKEFLAGS) programs && \
	    $(srcdir)/test/run --prefix $(mpidir) --programs $(builddir); \
	else \
	    echo "$(mpidir) holds no MPICH with ch4:ucxvmm, so only the unit tests run."; \
	    $(MAKE) $(AM_MAKEFLAGS) unit-programs && $(srcdir)/test/run --programs $(builddir) unit; \
	fi

check-rdma: programs
	$(srcdir)/test/run --prefix $(mpidir) --programs $(builddir) rdma

EXTRA_DIST += test/execute.sh test/fuzz test/model test/rdma test/run test/shell \
    test/f08.f90 test/start_enqueue.f90 test/support/cuda.inc test/support/wait_for_flag.cu
CLEANFILES += $(EXTRA_LTLIBRARIES) test/fuzz/decoder test/f08 test/start_enqueue \
    test/support/wait_for_flag_fatbin.c
