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
    bench/layout_work.cpp \
    bench/layout_work.hpp \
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

EXTRA_PROGRAMS += bench/layouts bench/cells bench/osu
bench_layouts_SOURCES = bench/layouts.cpp
bench_layouts_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_layouts_LDADD = bench/libbench.a $(MPI_LIBS) -ldl
bench_layouts_LDFLAGS = $(MPI_LINKING)

bench_cells_SOURCES = bench/cells.cpp
bench_cells_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_cells_LDADD = $(bench_layouts_LDADD)
bench_cells_LDFLAGS = $(MPI_LINKING)

## Not linked to the driver, so that a run on host memory neither loads nor needs it. Its calls stay
## unbound until start_gpu() has opened it.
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
bench_osu_LDFLAGS = $(MPI_LINKING) -Wl,-z,lazy,--export-dynamic,--unresolved-symbols=ignore-all

.PHONY: peer-programs
peer-programs: bench/cells bench/osu

if HAVE_BENCHMARK
EXTRA_PROGRAMS += bench/parts
bench_parts_SOURCES = bench/parts.cpp test/support/gpu.cpp
bench_parts_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
bench_parts_LDADD = src/libcore.la $(BENCHMARK_LIBS) $(CUDA_LIBS)
bench_parts_LDFLAGS = -no-install
endif

bench/plain_copy_fatbin.c: FATBIN_SYMBOL = embedded_plain_copy
bench/plain_copy_fatbin.c: bench/plain_copy.hpp

EXTRA_DIST += bench/compare bench/comparison bench/plain_copy.cu bench/run
CLEANFILES += $(EXTRA_LIBRARIES) bench/plain_copy_fatbin.c
