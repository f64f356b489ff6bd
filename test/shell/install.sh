# shellcheck shell=bash disable=SC2154
# What `make install` and `make dist` give, used as a site would. Sourced by test/run, which sets
# the variables.

staged="$scratch/staged"

# With the simulated driver still found, but nothing of the installation.
without_library_path() {
    local -x LD_LIBRARY_PATH=$programs/test/sim/.libs
    "$@"
}

destdir_gets_every_part() {
    local part
    make -s -C "$programs" install install-mpi-tools DESTDIR="$staged" || return
    for part in bin/ucxvmm-{check,graft,info} lib/libucxvmm.so{,.0} lib/pkgconfig/ucxvmm.pc \
        include/ucxvmm/ucxvmm.h share/man/man1/ucxvmm-{check,graft,info}.1; do
        [[ -s $staged$prefix/$part ]] || { echo "$part is missing" && return 1; }
    done
    for part in "$root"/src/mpich/{*.m*,*/ucxvmm_*}; do
        cmp "$part" "$staged$prefix/share/ucxvmm/netmod/${part##*/}" || return
    done
    ! grep -rlF "$staged" "$staged"
}

the_library_exports_only_its_headers() {
    diff <(nm -D --defined-only "$prefix/lib/libucxvmm.so" | awk '$2 != "A" { print $3 }' | sort) \
        <(grep -hoP '^\w[^(]* \Kucxvmm_\w+(?=\()' "$root"/include/ucxvmm/*.h | sed 's/$/@@UCXVMM_0/' | sort)
}

the_manual_pages_name_every_option() {
    local command option
    for command in ucxvmm-check ucxvmm-graft ucxvmm-info; do
        for option in $("$prefix/bin/$command" --help | grep -oE -- '--[a-z-]+'); do
            grep -qF -- "${option//-/\\-}" "$prefix/share/man/man1/$command.1" ||
                { echo "$command.1 lacks $option" && return 1; }
        done
    done
}

pkg_config_links_a_program() {
    local -a flags
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs ucxvmm)
    printf '#include <ucxvmm/ucxvmm.h>\nint main(void) { return %s; }\n' \
        'ucxvmm_layout_bytes(8, &(ucxvmm_layout*){0}) || !ucp_get_version_string()' |
        cc -x c - "${flags[@]}" -o "$scratch/public" && "$scratch/public"
}

write_project() {
    mkdir -p "$scratch/project"
    printf '#include <mpi.h>\n#include <stdio.h>\nint main(void) { %s }\n' \
        'char text[MPI_MAX_LIBRARY_VERSION_STRING]; int n; MPI_Init(0, 0);
         MPI_Get_library_version(text, &n); puts(text); return MPI_Finalize();' >"$scratch/project/main.c"
    printf '%s\n' 'cmake_minimum_required(VERSION 3.10)' 'project(user C)' 'find_package(MPI REQUIRED)' \
        'add_executable(user main.c)' 'target_link_libraries(user MPI::MPI_C)' >"$scratch/project/CMakeLists.txt"
}

runs_on_this_mpi() {
    without_library_path prints ch4:ucxvmm timeout "$limit" "$prefix/bin/mpiexec" -n 2 "$1" </dev/null
}

mpicc_needs_no_library_path() {
    write_project
    without_library_path "$prefix/bin/mpicc" "$scratch/project/main.c" -o "$scratch/plain" &&
        runs_on_this_mpi "$scratch/plain"
}

cmake_finds_it() {
    write_project
    without_library_path cmake -S "$scratch/project" -B "$scratch/cmake" -DMPI_HOME="$prefix" &&
        without_library_path cmake --build "$scratch/cmake" && runs_on_this_mpi "$scratch/cmake/user"
}

# conda and several distributions bind every symbol when a program is loaded.
programs_that_open_the_driver_run_with_a_packagers_flags() (
    mkdir "$scratch/hardened" && cd "$scratch/hardened" || return
    eval "set -- $("$programs/config.status" --config)"
    "$root/configure" -q "$@" CXXFLAGS=-fno-plt LDFLAGS=-Wl,-z,now &&
        make -s -j"$cores" acceptance/ucxvmm-check bench/osu &&
        launch "$limit" 2 acceptance/ucxvmm-check --memory device &&
        launch "$limit" 2 bench/osu latency -i 1 -x 0 -m 8:8 H H
)

the_tarball_holds_every_file() {
    make -s -C "$programs" distdir distdir="$scratch/dist" &&
        ! git -C "$root" ls-files | grep -vE '(^|/)[.]' |
        grep -vxF -f <(find "$scratch/dist" -type f -printf '%P\n')
}

# needing COMMAND TEST...
needing() {
    local name
    for name in "${@:2}"; do
        if [[ -f $programs/Makefile ]] && command -v "$1" >/dev/null; then
            check "$name"
        else
            echo "SKIP $name: needs the build tree and $1"
        fi
    done
}

needing make destdir_gets_every_part the_library_exports_only_its_headers \
    the_manual_pages_name_every_option mpicc_needs_no_library_path \
    programs_that_open_the_driver_run_with_a_packagers_flags
needing pkg-config pkg_config_links_a_program
needing cmake cmake_finds_it
if [[ -e $root/.git ]]; then
    needing git the_tarball_holds_every_file
else
    echo "SKIP the_tarball_holds_every_file: needs a checkout"
fi
