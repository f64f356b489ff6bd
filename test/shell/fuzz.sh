# shellcheck shell=bash disable=SC2154
# The fuzzer, on what a peer sends. Sourced by test/run, which sets the variables.

# shellcheck source=test/shell/sanitized.sh
source "$root/test/shell/sanitized.sh"

the_decoder_survives_fuzzing() {
    "$programs/test/fuzz/decoder" -seed=1 -runs=300000 -max_len=4096 -timeout=20 \
        -artifact_prefix="$root/build/"
}

! can_instrument "$programs/test/fuzz/decoder" || check the_decoder_survives_fuzzing
