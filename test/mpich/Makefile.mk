## Libraries that test runs preload. -rpath makes libtool build them shared; none is installed.
PRELOAD_LINKING = -module -avoid-version -rpath /nowhere

EXTRA_LTLIBRARIES += test/mpich/yield.la test/mpich/runtime.la
test_mpich_yield_la_SOURCES = test/mpich/yield.cpp
test_mpich_yield_la_LIBADD = -ldl
test_mpich_yield_la_LDFLAGS = $(PRELOAD_LINKING)

test_mpich_runtime_la_SOURCES = test/mpich/runtime.cpp
test_mpich_runtime_la_LIBADD = $(CUDA_LIBS)
test_mpich_runtime_la_LDFLAGS = $(PRELOAD_LINKING)

EXTRA_PROGRAMS += test/mpich/subject
test_mpich_subject_SOURCES = test/mpich/subject.cpp
test_mpich_subject_CPPFLAGS = $(MPI_CPPFLAGS)
test_mpich_subject_LDADD = -L$(mpidir)/lib -lmpi
test_mpich_subject_LDFLAGS = $(MPI_LINKING)

EXTRA_DIST += \
    test/mpich/build.sh \
    test/mpich/execute.sh \
    test/mpich/lists.sh \
    test/mpich/quick-gpu \
    test/mpich/quick-host \
    test/mpich/results.sh \
    test/mpich/run \
    test/mpich/selftest.sh
