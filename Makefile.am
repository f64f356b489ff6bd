ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(srcdir)/include -I$(srcdir)/src $(CUDA_CPPFLAGS) $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CXXFLAGS = $(WARNINGS) -pthread

EXTRA_DIST = CHANGELOG.md README.md docs packaging quickstart ruff.toml scripts
EXTRA_PROGRAMS =
CLEANFILES = $(EXTRA_PROGRAMS)

## MPI programs come in a second step, as the MPICH that they need is built on this library.
mpidir = $(prefix)
MPI_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir) -isystem $(mpidir)/include -DMPICH_SKIP_MPICXX
MPI_LIBS = -L$(mpidir)/lib -lmpi $(CUDA_LIBS)
MPI_LINKING = -no-install -Wl,-rpath,$(mpidir)/lib

## The driver is opened after these have been loaded, so their calls of it must be bound lazily.
## The flags come last, to undo a packager's -fno-plt and -z now.
BOUND_LAZILY = acceptance/ucxvmm-check bench/osu test/bad_receive.la
$(BOUND_LAZILY): override LDFLAGS += -Wl,-z,lazy
acceptance/%.o bench/%.o test/support/%.o test/%bad_receive.lo: override CXXFLAGS += -fplt

## dir/name.cu becomes an array that holds its fat binary, named by FATBIN_SYMBOL.
%_fatbin.c: %.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(NVCC) -std=c++20 -O3 -lineinfo $(NVCC_TARGETS) $(NVCCFLAGS) -I$(srcdir) -I$(srcdir)/src \
	    -Xfatbin -compress-all -fatbin -o $*.fatbin $< && \
	$(BIN2C) --const --type longlong --padd 0 --name $(FATBIN_SYMBOL) $*.fatbin >$@.tmp && \
	rm $*.fatbin && mv $@.tmp $@

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include src/Makefile.mk
include acceptance/Makefile.mk
include examples/Makefile.mk
include bench/Makefile.mk
include test/Makefile.mk
include test/mpich/Makefile.mk
