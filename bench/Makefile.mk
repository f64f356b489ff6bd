EXTRA_PROGRAMS += bench/layouts
bench_layouts_SOURCES = \
    bench/exchange.cpp \
    bench/exchange.hpp \
    bench/layouts.cpp \
    bench/plain_copy.hpp \
    bench/workloads.cpp \
    bench/workloads.hpp \
    test/support/gpu.cpp
nodist_bench_layouts_SOURCES = bench/plain_copy_fatbin.c
bench_layouts_CPPFLAGS = $(MPI_CPPFLAGS)
bench_layouts_LDADD = $(MPI_LIBS) -ldl
bench_layouts_LDFLAGS = $(MPI_LINKING)

bench/plain_copy_fatbin.c: FATBIN_SYMBOL = embedded_plain_copy
bench/plain_copy_fatbin.c: bench/plain_copy.hpp

EXTRA_DIST += bench/plain_copy.cu bench/run
CLEANFILES += bench/plain_copy_fatbin.c
