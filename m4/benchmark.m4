dnl Only bench/parts needs it, and is left out without it.
AC_DEFUN([UCXVMM_BENCHMARK], [
    AC_MSG_CHECKING([for Google Benchmark])
    UCXVMM_DEPENDENCY([BENCHMARK], [yes], [-lbenchmark -pthread], [[#include <benchmark/benchmark.h>]],
        [[benchmark::RunSpecifiedBenchmarks();]], [BENCHMARK_LIBS=])
    AM_CONDITIONAL([HAVE_BENCHMARK], [test -n "$BENCHMARK_LIBS"])
])
