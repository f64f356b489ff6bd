## Not linked to the driver, so that it can say when there is none.
EXTRA_PROGRAMS += acceptance/ucxvmm-check
acceptance_ucxvmm_check_SOURCES = \
    bench/program.cpp \
    acceptance/job.cpp \
    acceptance/job.hpp \
    acceptance/main.cpp \
    acceptance/options.cpp \
    acceptance/options.hpp \
    acceptance/pair.cpp \
    acceptance/pair.hpp \
    acceptance/report.cpp \
    acceptance/report.hpp \
    acceptance/rounds.cpp \
    acceptance/rounds.hpp \
    acceptance/summary.cpp \
    acceptance/summary.hpp \
    acceptance/watchdog.hpp \
    test/support/gpu.cpp
acceptance_ucxvmm_check_CPPFLAGS = $(MPI_CPPFLAGS)
acceptance_ucxvmm_check_LDADD = -L$(mpidir)/lib -lmpi -L$(libdir) -lucxvmm $(UCX_LIBS) -ldl
acceptance_ucxvmm_check_LDFLAGS = $(MPI_LINKING) -Wl,-rpath,$(libdir) \
    -Wl,--export-dynamic,--unresolved-symbols=ignore-all

dist_man1_MANS += acceptance/ucxvmm-check.1

.PHONY: install-mpi-tools
install-mpi-tools: acceptance/ucxvmm-check
	$(MKDIR_P) "$(DESTDIR)$(mpidir)/bin"
	$(INSTALL_PROGRAM) $< "$(DESTDIR)$(mpidir)/bin"

uninstall-local:
	rm -f "$(DESTDIR)$(mpidir)/bin/ucxvmm-check"
