## These use standard MPI only. scripts/get-peers builds them for other MPIs too.
EXTRA_LIBRARIES = bench/libbench.a
bench_libbench_a_SOURCES = \
    bench/arrays.cpp \
    bench/arrays.hpp \
    bench/exchange.cpp \
    bench/exchange.hpp \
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

EXTRA_PROGRAMS += bench/layouts bench/cells
bench_layouts_SOURCES = bench/layouts.cpp
bench_layouts_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_layouts_LDADD = bench/libbench.a $(MPI_LIBS) -ldl
bench_layouts_LDFLAGS = $(MPI_LINKING)

bench_cells_SOURCES = bench/cells.cpp
bench_cells_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_cells_LDADD = $(bench_layouts_LDADD)
bench_cells_LDFLAGS = $(MPI_LINKING)

.PHONY: peer-programs
peer-programs: bench/cells

bench/plain_copy_fatbin.c: FATBIN_SYMBOL = embedded_plain_copy
bench/plain_copy_fatbin.c: bench/plain_copy.hpp

EXTRA_DIST += bench/compare bench/comparison bench/plain_copy.cu bench/run
CLEANFILES += $(EXTRA_LIBRARIES) bench/plain_copy_fatbin.c
