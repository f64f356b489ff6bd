## Not linked to the driver, so that it can say when there is none. Its calls stay unbound until
## main() has opened it.
EXTRA_PROGRAMS += src/tools/ucxvmm-check
src_tools_ucxvmm_check_SOURCES = \
    bench/program.cpp \
    src/tools/check/job.cpp \
    src/tools/check/job.hpp \
    src/tools/check/main.cpp \
    src/tools/check/options.cpp \
    src/tools/check/options.hpp \
    src/tools/check/pair.cpp \
    src/tools/check/pair.hpp \
    src/tools/check/report.cpp \
    src/tools/check/report.hpp \
    src/tools/check/rounds.cpp \
    src/tools/check/rounds.hpp \
    src/tools/check/summary.cpp \
    src/tools/check/summary.hpp \
    src/tools/check/watchdog.hpp \
    test/support/gpu.cpp
src_tools_ucxvmm_check_CPPFLAGS = $(MPI_CPPFLAGS)
src_tools_ucxvmm_check_LDADD = -L$(mpidir)/lib -lmpi -L$(libdir) -lucxvmm $(UCX_LIBS) -ldl
src_tools_ucxvmm_check_LDFLAGS = $(MPI_LINKING) -Wl,-rpath,$(libdir) \
    -Wl,-z,lazy,--export-dynamic,--unresolved-symbols=ignore-all

dist_man1_MANS += src/tools/ucxvmm-check.1

.PHONY: install-mpi-tools
install-mpi-tools: src/tools/ucxvmm-check
	$(MKDIR_P) "$(DESTDIR)$(mpidir)/bin"
	$(INSTALL_PROGRAM) $< "$(DESTDIR)$(mpidir)/bin"

uninstall-local:
	rm -f "$(DESTDIR)$(mpidir)/bin/ucxvmm-check"
