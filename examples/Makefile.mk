EXTRA_PROGRAMS += examples/halo
examples_halo_SOURCES = examples/halo.cpp examples/halo_stencil.hpp
nodist_examples_halo_SOURCES = examples/halo_kernel_fatbin.c
examples_halo_CPPFLAGS = $(MPI_CPPFLAGS)
examples_halo_LDADD = $(MPI_LIBS)
examples_halo_LDFLAGS = $(MPI_LINKING)

examples/halo_kernel_fatbin.c: FATBIN_SYMBOL = embedded_halo_kernel
examples/halo_kernel_fatbin.c: examples/halo_stencil.hpp

EXTRA_PROGRAMS += examples/ucx_pack
examples_ucx_pack_CFLAGS = $(WARNINGS) -Wno-sign-conversion
examples_ucx_pack_LDADD = src/libucxvmm.la $(UCX_LIBS) $(CUDA_LIBS)
examples_ucx_pack_LDFLAGS = -no-install

## With the shared CUDA runtime, for which the tests have a stand-in on the simulated driver.
examples/jacobi: examples/jacobi.cu examples/jacobi_cell.hpp examples/halo_stencil.hpp
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(NVCC) -std=c++20 -O2 $(NVCC_TARGETS) $(NVCCFLAGS) -I$(srcdir) -isystem $(mpidir)/include \
	    -DMPICH_SKIP_MPICXX -cudart shared $< -o $@ -L$(mpidir)/lib -lmpi \
	    -Xlinker -rpath,$(mpidir)/lib:$(dir $(NVCC))../lib64

## Only if MPICH was built with Fortran.
WITH_FORTRAN = $(if $(wildcard $(mpidir)/include/mpi_f08.mod),examples/faces test/f08 test/start_enqueue)
examples/faces test/f08 test/start_enqueue: %: %.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(mpidir)/bin/mpifort -Wall $< $(CUDA_LIBS) -o $@
test/f08 test/start_enqueue: test/support/cuda.inc

.PHONY: example
example: examples/halo bench/steps test/sim/libcuda.la test/find_gpu test/mpich/yield.la

EXTRA_DIST += examples/cupy_faces.py examples/cupy_jacobi.py examples/faces.f90 examples/halo_kernel.cu examples/jacobi.cu \
    examples/jacobi_cell.hpp examples/run examples/torch_tensors.py
CLEANFILES += examples/faces examples/jacobi examples/halo_kernel_fatbin.c
