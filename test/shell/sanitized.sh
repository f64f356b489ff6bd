# shellcheck shell=bash disable=SC2154
# The tests under the compiler's sanitizers, and the fuzzer. Sourced by test/run, which sets the
# variables.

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

# With two frames, only what those functions allocate themselves is excused.
failed_collectives() {
    LSAN_OPTIONS="suppressions='$root/test/shell/mpich.leaks':malloc_context_size=2" \
        mpi 2 'FailedCollectives.*:CollectiveFaults.*'
}

asan_jobs() {
    mpi 2 "-FailedCollectives.*:$elsewhere" && failed_collectives &&
        UCXVMM_SAME_NODE=off mpi 2 '*Modes.*:Routes.*:Windows.*' &&
        mpi 2 '*/Faults.OfTheDriver*' && mpi 2 '*Faults.Of*Allocations*' && mpi 4 'Soak.*'
}

tsan_jobs() {
    mpi 2 'Lifetime.*:Routes.*' && MPIR_CVAR_CH4_NUM_VCIS=4 mpi 2 'Lifetime.Threads*' &&
        MPIR_CVAR_CH4_NUM_VCIS=4 SOAK_MESSAGES=2000 mpi 2 'Soak.*'
}

the_decoder_survives_fuzzing() {
    "$programs/test/fuzz/decoder" -seed=1 -runs=300000 -max_len=4096 -timeout=20 \
        -artifact_prefix="$root/build/"
}

case $suite in
asan) UBSAN_OPTIONS=print_stacktrace=1 under asan ;;
tsan) TSAN_OPTIONS=halt_on_error=1 under tsan ;;
fuzz) ! can_instrument "$programs/test/fuzz/decoder" || check the_decoder_survives_fuzzing ;;
esac
