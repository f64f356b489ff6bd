# shellcheck shell=bash disable=SC2154
# Running what scripts/build-instrumented builds. Sourced by asan.sh, tsan.sh and fuzz.sh.

# can_instrument PRODUCT
can_instrument() {
    [[ $driver == simulated && -e $1 ]] && return
    echo "SKIP $suite: needs the simulated driver and scripts/build-instrumented"
    return 1
}

# under SANITIZER
# MPICH and the MPI tests stay as they are, and load the instrumented library and driver.
under() {
    local tree=$root/build/$1 runtime
    can_instrument "$tree/test/unit/tests" || return 0
    export LD_LIBRARY_PATH=$tree/src/.libs:$tree/test/sim/.libs:$LD_LIBRARY_PATH
    runtime=$(ldd "$tree/test/unit/tests" | awk -v name="lib$1.so" 'index($1, name) == 1 { print $3 }')
    [[ -n $runtime && $(ldd "$mpi_tests") == *"$tree/src/.libs/libucxvmm.so"* ]] ||
        fail "the tests would not run the instrumented library in $tree."
    # shellcheck disable=SC2016,SC2034 # the rank's shell expands these, and mpi uses the array
    local -a wrapper=(sh -c 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"' "$runtime")
    # UCX would patch the functions that the sanitizers intercept, and catch their signals.
    export UCX_MEM_EVENTS=no UCX_MEM_MMAP_HOOK_MODE=none UCX_MEM_MALLOC_HOOKS=no UCX_ERROR_SIGNALS=
    timeout "$limit" "$tree/test/unit/tests" --gtest_filter='-Verbs.*:Ucx.*' && "$1_jobs"
}
