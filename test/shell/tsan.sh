# shellcheck shell=bash disable=SC2154
# The tests under ThreadSanitizer. Sourced by test/run, which sets the variables.

# shellcheck source=test/shell/sanitized.sh
source "$root/test/shell/sanitized.sh"

tsan_jobs() {
    mpi 2 'Lifetime.*:Routes.*' && MPIR_CVAR_CH4_NUM_VCIS=4 mpi 2 'Lifetime.Threads*' &&
        MPIR_CVAR_CH4_RESERVE_VCIS=1 mpi 2 'Streams.*' && mpi 2 "$on_streams-*.GiveBack*" &&
        MPIR_CVAR_CH4_NUM_VCIS=4 SOAK_MESSAGES=2000 mpi 2 'Soak.*'
}

TSAN_OPTIONS=halt_on_error=1 under tsan
