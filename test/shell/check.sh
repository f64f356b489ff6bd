# shellcheck shell=bash disable=SC2154
# ucxvmm-check, as a site runs it. Sourced by test/run, which sets the variables.

readonly tool=$programs/acceptance/ucxvmm-check report=$scratch/report.json out=$scratch/check.out

# ends_with STATUS_PATTERN OUTPUT_PATTERN RANKS ARGUMENT...
ends_with() {
    local status=0
    launch 60 "$3" "${wrapper[@]}" "$tool" --kib 64 --json "$report" "${@:4}" >"$out" 2>&1 || status=$?
    cat "$out"
    [[ $status =~ ^($1)$ ]] && grep -qE -- "$2" "$out"
}

# report_has EXPRESSION
report_has() {
    python3 -c 'import json, sys; r = json.load(open(sys.argv[1], encoding="utf-8")); assert eval(sys.argv[2]), r' \
        "$report" "$1"
}

# spoilt FAULT FROM_CALL PATTERN ARGUMENT...
spoilt() {
    local -a wrapper=(env BAD_RECEIVE="$1" BAD_FROM="$2" LD_PRELOAD=bad_receive.so)
    local statuses=1
    # mpiexec may give the signal with which it ended the other rank.
    [[ $1 != hang ]] || statuses='1|9'
    LD_LIBRARY_PATH=$programs/test/.libs:$LD_LIBRARY_PATH ends_with "$statuses" "$3" 2 "${@:4}"
}

three_ranks_pass_in_every_kind() {
    UCXNOTE=$'"\\\n\xff' ends_with 0 '^PASSED: 3 of 3 pairs tried; failures: 0' 3 --each-pair &&
        ! grep -E 'in place of|^ucxvmm: rank=' "$out" &&
        report_has 'r["passed"] and r["finished"] and len(r["results"]) == 6 * 8' &&
        report_has 'r["environment"]["UCXNOTE"] == "\"\\\n\ufffd"' &&
        report_has '{(g["kind"], g["route"]) for g in r["groups"]} >= {
            ("host", "stock"), ("device", "direct"), ("vmm", "direct"), ("pool", "relay")}' || return
    [[ $driver == gpu ]] || {
        grep -q 'simulated, so nothing is timed' "$out" &&
            report_has 'not any(one["figures"] for one in r["results"])' &&
            report_has '{g["place"] for g in r["groups"]} == {"same GPU", "same node"}'
    }
}

a_slow_route_is_given_its_cause() {
    UCXVMM_SAME_NODE=off ends_with 0 '^warning: .* device, .* in place of direct: .*UCXVMM_SAME_NODE is off' \
        2 --memory host,device && report_has '[bool(g["warning"]) for g in r["groups"]] == [False, True]' || return
    [[ $driver == gpu ]] || CUDA_SIM_PEER_ACCESS=0 \
        ends_with 0 '^warning: .* pool, .* in place of relay: .*no peer access' 2 --memory device,pool
}

# Rank 1's receives of long messages are two contiguous and two strided in new memory, and then one
# of each at every later stage.
wrong_bytes_are_found() {
    local pair='^failure: rank 0 \(.+\) to rank 1 \(.+\),'
    spoilt data 1 "$pair device: .* contiguous .* new memory: wrong bytes in the data: offset 255 " --memory device &&
        report_has 'not r["passed"] and r["failures"][0]["kind"] == "device"' &&
        spoilt gap 4 "$pair pool: .* strided .* wrong bytes in a gap: offset 256 " --memory pool &&
        spoilt lost 5 "$pair vmm: .* remapped memory: wrong bytes" --memory vmm &&
        spoilt lost 5 "$pair device: .* reallocated memory: wrong bytes" --memory device &&
        spoilt lost 7 "$pair managed: receiving 1024 .* wrong bytes" --memory managed
}

an_mpi_error_fails() {
    spoilt error 2 '^failure: rank 0 .* to rank 1 .*, device: receiving .*Invalid buffer' --memory device
}

a_hung_pair_is_named() {
    spoilt hang 1 'FAILED: rank [01] \(.+\) with rank [01] \(.+\), vmm: not done in 1 s' --memory vmm --timeout 1 &&
        report_has 'not r["finished"] and not r["passed"] and len(r["ranks"]) == 2'
}

a_machine_without_a_gpu_is_told_so() {
    mkdir -p "$scratch/no-driver"
    : >"$scratch/no-driver/libcuda.so.1"
    CUDA_VISIBLE_DEVICES='' ends_with 2 '2 of 2 ranks cannot start; rank 0 .* no GPU' 2 &&
        LD_LIBRARY_PATH=$scratch/no-driver:$LD_LIBRARY_PATH ends_with 2 'no CUDA driver' 2
}

bad_arguments_are_named_once() {
    ends_with 2 'cannot use --jsno' 2 --jsno && (($(wc -l <"$out") == 1)) &&
        ends_with 2 "'gpu' is not a kind" 1 --memory host,gpu &&
        ends_with 2 "'8' is not a size" 1 --kib 8 &&
        ends_with 2 'cannot write .*absent/report' 2 --json "$scratch/absent/report" &&
        ends_with 2 'needs two ranks' 1 && prints '^Usage' "$tool" --help
}

check three_ranks_pass_in_every_kind
check a_slow_route_is_given_its_cause
check wrong_bytes_are_found
check an_mpi_error_fails
check a_hung_pair_is_named
check a_machine_without_a_gpu_is_told_so
check bad_arguments_are_named_once
