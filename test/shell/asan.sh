# shellcheck shell=bash disable=SC2154
# The tests under AddressSanitizer and UndefinedBehaviorSanitizer. Sourced by test/run, which sets
# the variables.

# shellcheck source=test/shell/sanitized.sh
source "$root/test/shell/sanitized.sh"

# With two frames, only what those functions allocate themselves is excused.
failed_collectives() {
    LSAN_OPTIONS="suppressions='$root/test/shell/mpich.leaks':malloc_context_size=2" \
        mpi 2 'FailedCollectives.*:CollectiveFaults.*'
}

# Pools keep nothing for reuse here, so a warm message does allocate.
asan_jobs() {
    mpi 2 "-FailedCollectives.*:Costs.*:$elsewhere" && failed_collectives && mpi 2 "$on_streams-*.GiveBack*" &&
        UCXVMM_SAME_NODE=off mpi 2 '*Modes.*:Routes.*:Windows.*' &&
        mpi 2 '*/Faults.OfTheDriver*' && mpi 2 '*Faults.Of*Allocations*' && mpi 4 'Soak.*'
}

UBSAN_OPTIONS=print_stacktrace=1 under asan
