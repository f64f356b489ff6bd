# shellcheck shell=bash disable=SC2154
# ucxvmm-graft, configure, quickstart, test/run and test/mpich/run. Sourced by test/run, which sets
# the variables.

graft=$prefix/bin/ucxvmm-graft
grafted=$root/build/mpich-source

# refuses TEXT COMMAND...
refuses() {
    local output
    ! output=$("${@:2}" 2>&1) && printf '%s\n' "$output" && [[ $output == *"$1"* ]]
}

snapshot() {
    find "$1" -printf '%p %s %T@\n' | sort | cksum
}

# leaves_alone TREE COMMAND...
leaves_alone() {
    local before
    before=$(snapshot "$1")
    "${@:2}" && [[ $(snapshot "$1") == "$before" ]]
}

# The files by which ucxvmm-graft knows a release, with one of them edited.
altered_tree() {
    local tree="$scratch/a tree \$(false) $RANDOM"
    mkdir "$tree"
    (cd "$grafted" && cp --parents configure configure.ac maint/{version.m4,gen_subcfg_m4} \
        src/include/*.h{,.in} src/binding/c/c_binding.c src/mpid/ch4/src/*.[ch] src/mpi/{pt2pt,request}/*.c \
        src/mpi/datatype/typerep/dataloop/*.[ch] src/pm/hydra/proxy/pmip_cb.c \
        src/mpi/romio/{adio/{include/adio.h,*/*{wr,read}*.c},mpi-io/*.[ch]} src/mpi/{init/mpir_init,datatype/typeutil}.c \
        src/mpi/coll/{*reduce_scatter*,igather}/*.c maint/local_python/binding_f08.py src/binding/fortran/*/*/cdesc.h \
        src/mpid/ch4/netmod/{Makefile.mk,include/netmod.h,ucx/*.[ch]} "$tree")
    sed -i "$2" "$tree/$1"
    echo "$tree"
}

grafting_twice_changes_nothing() {
    leaves_alone "$grafted" "$graft" "$grafted"
}

graft_refuses_what_is_not_mpich() {
    mkdir "$scratch/empty"
    leaves_alone "$scratch/empty" refuses 'is not an MPICH source tree' "$graft" "$scratch/empty" &&
        refuses 'is not a directory' "$graft" "$scratch/absent" && refuses Usage "$graft"
}

graft_refuses_another_series() {
    local tree
    tree=$(altered_tree maint/version.m4 's/VERSION_m4\],\[[^]]*/VERSION_m4],[3.4.3/')
    leaves_alone "$tree" refuses 'holds MPICH 3.4.3' "$graft" "$tree"
}

# The tree is too bare to regenerate, so the graft ends there.
graft_tries_another_series_if_told_to() {
    local tree
    tree=$(altered_tree maint/version.m4 's/VERSION_m4\],\[[^]]*/VERSION_m4],[4.1.2/')
    refuses 'pass --try-anyway' "$graft" "$tree" &&
        refuses 'Run the tests before you trust it' "$graft" --try-anyway "$tree" &&
        [[ -f $tree/src/mpid/ch4/netmod/ucxvmm/subconfigure.m4 ]]
}

graft_refuses_a_tree_without_its_anchors() {
    local tree
    tree=$(altered_tree src/include/mpiimpl.h '/"mpl.h"/d')
    leaves_alone "$tree" refuses 'differs from the release' "$graft" "$tree"
}

# shellcheck disable=SC2016 # sed's address of the last line
graft_refuses_a_tree_in_which_an_edit_finds_no_place() {
    local change tree
    for change in src/mpi/pt2pt/bsendutil.c:s/bsend_auto_reap/renamed/ src/mpi/romio/mpi-io/set_view.c:/SET_VIEW/d \
        src/binding/c/c_binding.c:{s/internal_Startall/renamed/,/UCXVMM_answer_early/d} \
        'src/mpi/datatype/typeutil.c:$a mpi_pairtypes[j].dtype = 0;' 'src/mpid/ch4/netmod/ucx/ucx_spawn.c:$a ucp_worker_progress(' \
        src/mpi/coll/igather/igather_intra_sched_binomial.c:s/tmp_buf_size/renamed/g \
        src/mpid/ch4/src/mpidig_win.h:/local_size.==.1/d 'maint/local_python/binding_f08.py:/merge(1, 0\|MPI_UNDEFINED/d'; do
        tree=$(altered_tree "${change%%:*}" "${change#*:}")
        leaves_alone "$tree" refuses 'an edit does not give' "$graft" "$tree" || return
    done
}

configure_in_scratch() {
    (cd "$(mktemp -d -p "$scratch")" && "$@")
}

mpich_refuses_options_that_would_lose_the_hooks() {
    refuses 'Drop --enable-static' configure_in_scratch "$grafted/configure" \
        --with-device=ch4:ucxvmm --disable-fortran --enable-static
}

configure_names_what_is_missing() {
    mkdir -p "$scratch/old/include/ucp/api"
    printf '#define UCP_VERSION(a, b) (a * 100 + b)\n#define UCP_API_VERSION 112\n%s\n' \
        'inline void ucp_get_version_string() {}' >"$scratch/old/include/ucp/api/ucp.h"
    refuses 'UCX 1.13 or later was not found. Install the package libucx-dev' \
        configure_in_scratch "$root/configure" --with-ucx="$scratch/old" &&
        refuses 'nvcc was not found. Install the CUDA toolkit' \
            configure_in_scratch "$root/configure" --with-cuda="$scratch/old"
}

quickstart_names_a_bad_argument() {
    refuses "unknown argument 'tests'" "$root/quickstart" tests &&
        refuses 'needs a file' "$root/quickstart" --mpich-tarball="$scratch/absent" &&
        refuses 'has no include/ucp/api/ucp.h' "$root/quickstart" --with-ucx "$scratch"
}

# run_copy ARGUMENT...: a copy of test/run, whose suites are those in $scratch/copy/test/shell.
run_copy() {
    (cd "$root" && cp --parents scripts/{steps,launch}.sh test/{run,execute.sh,shell/common.sh} "$scratch/copy")
    timeout 30 "$scratch/copy/test/run" --prefix "$prefix" --programs "$programs" --simulated "$@"
}

# The suites mpi and mpi-tcp wait for each other, so they end only if they run together.
suites_run_together_and_the_sanitizer_last() {
    local output suites=$scratch/copy/test/shell
    mkdir -p "$suites"
    cat >"$suites/mpi.sh" <<'END'
mkdir "$scratch/mine" && touch "$root/$suite.began" || exit
until [[ -e $root/mpi.began && -e $root/mpi-tcp.began ]]; do sleep 0.05; done
echo "PASS together"
[[ $suite == mpi ]] || { sleep 0.3 && touch "$root/ended" && exit 3; }
END
    # shellcheck disable=SC2016 # the suite expands it
    echo '[[ -e $root/ended ]] && echo "PASS alone"' >"$suites/sanitizer.sh"
    output=$(run_copy --jobs 3 sanitizer mpi-tcp mpi) && return 1
    # Indented, or its lines would count as this suite's.
    echo "  ${output//$'\n'/$'\n'  }"
    [[ $output == *'FAIL mpi-tcp ended with status 3'*'sanitizer: 1 passed'*'3 passed, 1 failed, 0 skipped' ]]
}

a_bad_number_of_jobs_is_named() {
    local value run=("$root/test/run" --prefix "$prefix" --programs "$programs" gpus --jobs)
    for value in 0 -1 1.5 08 unit ''; do
        refuses "--jobs needs a positive whole number, and '$value' is none" "${run[@]}" "$value" || return
    done
    refuses '--jobs needs' "${run[@]}"
}

check suites_run_together_and_the_sanitizer_last
check a_bad_number_of_jobs_is_named

for name in grafting_twice_changes_nothing graft_refuses_{what_is_not_mpich,another_series} \
    graft_tries_another_series_if_told_to graft_refuses_a_tree_{without_its_anchors,in_which_an_edit_finds_no_place} \
    mpich_refuses_options_that_would_lose_the_hooks \
    configure_names_what_is_missing quickstart_names_a_bad_argument; do
    if [[ -x $graft && -d $grafted ]]; then
        check "$name"
    else
        echo "SKIP $name: needs the source tree in which quickstart ran"
    fi
done

# shellcheck source=test/mpich/selftest.sh
source "$root/test/mpich/selftest.sh"
