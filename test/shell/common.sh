# shellcheck shell=bash disable=SC2154
# What the suites share. Sourced by test/run, which sets the variables.

# The tests that have suites of their own.
# shellcheck disable=SC2034 # the suites use it
readonly elsewhere='Large.*:LargeCounts.*:LargeFiles.*:FullDevice.*:Verbs*:RegisteredWindows.*:*Faults.*:Pressure.*:Growth.*:Soak.*:Merged.*:Pcie.*:Stream*:*NumberTheGpusDifferently'
# These need jobs of their own. Once a process has made a graph, it keeps a peer's small allocations
# mapped, and later tests would find other routes.
# shellcheck disable=SC2034 # the suites use it
readonly on_streams='StreamMessages.*:StreamRequests.*:StreamMemory.*:StreamGroups.*:StreamExchanges.*:StreamDirect.*'
# The tests in which all ranks take part.
# shellcheck disable=SC2034 # the suites use it
readonly groups='*Collectives.*:Reductions.*:Windows.*:HostWindows.*:MappedWindows.*'

# A test of the shell suites: a function that succeeds or fails.
check() {
    echo "START $1"
    if "$1"; then echo "PASS $1"; else echo "FAIL $1"; fi
}

# prints PATTERN COMMAND...
prints() {
    local output status=0
    output=$("${@:2}" 2>&1) || status=$?
    printf '%s\n' "$output"
    ((status == 0)) && grep -qE -- "$1" <<<"$output"
}

# aborts_with TEXT RANKS COMMAND...
# mpiexec may drop the last words of an aborted job, so the ranks write to $scratch/aborted.out.
aborts_with() {
    local status=0
    : >"$scratch/aborted.out"
    # shellcheck disable=SC2016 # the rank's shell expands these
    launch 60 "$2" sh -c 'exec "$@" >>"$0" 2>&1' "$scratch/aborted.out" "${@:3}" || status=$?
    cat "$scratch/aborted.out"
    ((status != 0 && status != 124)) && grep -qF -- "$1" "$scratch/aborted.out"
}

has_modules() {
    python3 -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' "$@"
}

# What mpi starts each rank through, if anything.
wrapper=()

# mpi RANKS FILTER
mpi() {
    launch "$limit" "$1" "${wrapper[@]}" "$mpi_tests" --gtest_filter="$2"
}

# Succeeds, having put that UCX first on the library path, if it is there.
use_cuda_ucx() {
    if [[ ! -d $root/build/cuda-ucx ]]; then
        echo "SKIP $1: needs UCX 1.22 from scripts/get-cuda-ucx"
        return 1
    fi
    export LD_LIBRARY_PATH=$root/build/cuda-ucx/lib:$LD_LIBRARY_PATH
}
