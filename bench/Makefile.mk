## These use standard MPI only. scripts/get-peers builds them for other MPIs too.
EXTRA_LIBRARIES = bench/libbench.a
bench_libbench_a_SOURCES = \
    bench/applications.cpp \
    bench/applications.hpp \
    bench/arrays.cpp \
    bench/arrays.hpp \
    bench/exchange.cpp \
    bench/exchange.hpp \
    bench/first_use.cpp \
    bench/first_use.hpp \
    bench/kernel_code.hpp \
    bench/layout_work.cpp \
    bench/layout_work.hpp \
    bench/lines.cpp \
    bench/lines.hpp \
    bench/operations.cpp \
    bench/operations.hpp \
    bench/plain_copy.hpp \
    bench/program.cpp \
    bench/program.hpp \
    bench/timing.cpp \
    bench/timing.hpp \
    bench/workloads.cpp \
    bench/workloads.hpp \
    test/support/gpu.cpp
nodist_bench_libbench_a_SOURCES = bench/plain_copy_fatbin.c
BENCH_CPPFLAGS = $(MPI_CPPFLAGS) -DOMPI_SKIP_MPICXX
bench_libbench_a_CPPFLAGS = $(BENCH_CPPFLAGS)

EXTRA_PROGRAMS += bench/layouts bench/cells bench/osu bench/steps
bench_layouts_SOURCES = bench/layouts.cpp
bench_layouts_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_layouts_LDADD = bench/libbench.a $(MPI_LIBS) -ldl
bench_layouts_LDFLAGS = $(MPI_LINKING)

bench_cells_SOURCES = bench/cells.cpp
bench_cells_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_cells_LDADD = $(bench_layouts_LDADD)
bench_cells_LDFLAGS = $(MPI_LINKING)

## Not linked to the driver, so that a run on host memory neither loads nor needs it.
bench_osu_SOURCES = \
    bench/index_file.cpp \
    bench/index_file.hpp \
    bench/osu.cpp \
    bench/osu_options.cpp \
    bench/osu_options.hpp \
    bench/osu_traffic.cpp \
    bench/osu_traffic.hpp
bench_osu_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_osu_LDADD = bench/libbench.a -L$(mpidir)/lib -lmpi -ldl
bench_osu_LDFLAGS = $(MPI_LINKING) -Wl,--export-dynamic,--unresolved-symbols=ignore-all

bench_steps_SOURCES = \
    bench/solver/dot.cpp \
    bench/solver/dot.hpp \
    bench/solver/flags.cpp \
    bench/solver/flags.hpp \
    bench/solver/flight.cpp \
    bench/solver/flight.hpp \
    bench/solver/grids.cpp \
    bench/solver/grids.hpp \
    bench/solver/halo.cpp \
    bench/solver/halo.hpp \
    bench/solver/kernels.hpp \
    bench/solver/nvshmem.cpp \
    bench/solver/nvshmem.hpp \
    bench/solver/queued.cpp \
    bench/solver/queued.hpp \
    bench/solver/solver.cpp \
    bench/solver/solver.hpp \
    bench/steps.cpp
nodist_bench_steps_SOURCES = bench/solver/kernels_fatbin.c
bench_steps_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_steps_LDADD = $(bench_layouts_LDADD)
bench_steps_LDFLAGS = $(MPI_LINKING)

.PHONY: peer-programs
peer-programs: bench/cells bench/osu bench/steps

if HAVE_BENCHMARK
EXTRA_PROGRAMS += bench/parts
bench_parts_SOURCES = bench/parts.cpp test/support/gpu.cpp
bench_parts_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
bench_parts_LDADD = src/libcore.la $(BENCHMARK_LIBS) $(CUDA_LIBS)
bench_parts_LDFLAGS = -no-install
endif

bench/plain_copy_fatbin.c: FATBIN_SYMBOL = embedded_plain_copy
bench/plain_copy_fatbin.c: bench/kernel_code.hpp bench/plain_copy.hpp
bench/solver/kernels_fatbin.c: FATBIN_SYMBOL = embedded_solver_kernels
bench/solver/kernels_fatbin.c: bench/kernel_code.hpp bench/solver/kernels.hpp

EXTRA_DIST += bench/compare bench/comparison bench/plain_copy.cu bench/run bench/solver/kernels.cu
CLEANFILES += $(EXTRA_LIBRARIES) bench/plain_copy_fatbin.c bench/solver/kernels_fatbin.c
