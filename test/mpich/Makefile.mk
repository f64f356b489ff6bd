## Libraries that test runs preload. -rpath makes libtool build them shared; none is installed.
PRELOAD_LINKING = -module -avoid-version -rpath /nowhere

EXTRA_LTLIBRARIES += test/mpich/yield.la
test_mpich_yield_la_SOURCES = test/mpich/yield.cpp
test_mpich_yield_la_LIBADD = -ldl
test_mpich_yield_la_LDFLAGS = $(PRELOAD_LINKING)

programs: test/mpich/yield.la
