# shellcheck shell=bash disable=SC2154
# Whole programs, as a user runs them. Sourced by test/run, which sets the variables.

mpichversion_names_the_device() {
    prints 'Device:\s+ch4:ucxvmm' "$prefix/bin/mpichversion"
}

halo_matches_the_serial_run() {
    local ranks
    for ranks in 1 2 3; do
        prints ' 0 of [0-9]+ cells differ' launch "$limit" $ranks "$programs/examples/halo" || return
    done
}

stats_name_the_route() {
    UCXVMM_STATS=1 prints 'rank=1 route=direct sent=120 sent_bytes=3932160 received=120 .* launches=[1-9]' \
        launch "$limit" 2 "$programs/examples/halo" &&
        UCXVMM_STATS=1 UCXVMM_SAME_NODE=off prints 'rank=1 route=pipeline sent=120 ' \
            launch "$limit" 2 "$programs/examples/halo"
}

a_profiler_sees_the_steps_of_each_route() {
    local -x NVTX_INJECTION64_PATH=$programs/test/.libs/profiler.so
    prints "range 'direct: rts' count=120 " launch "$limit" 2 "$programs/examples/halo" &&
        UCXVMM_SAME_NODE=off prints "range 'pipeline: unpack' count=120 " \
            launch "$limit" 2 "$programs/examples/halo"
}

nothing_is_printed_unasked() {
    [[ $(launch "$limit" 2 "$programs/examples/halo" 2>&1 | wc -l) == 1 ]]
}

each_rank_explains_a_fallback_once() {
    [[ $(UCXVMM_LOG=info UCXVMM_SAME_NODE=off launch "$limit" 2 "$programs/examples/halo" 2>&1 |
        grep -c 'ucxvmm: .*UCXVMM_SAME_NODE is off') == 2 ]]
}

a_bad_setting_stops_the_job() {
    UCXVMM_SAME_NODE=sometimes aborts_with 'UCXVMM_SAME_NODE=sometimes is not understood; use on or off' \
        1 "$programs/test/host_only"
}

host_traffic_leaves_cuda_alone() {
    prints 'sum=2 initialised=0 supported=1' launch "$limit" 2 "$programs/test/host_only"
}

support_is_known_before_mpi_init() {
    prints 'macro=1 early=1' launch "$limit" 1 "$programs/test/host_only" early &&
        CUDA_VISIBLE_DEVICES='' prints 'early=0' launch "$limit" 1 "$programs/test/host_only" early &&
        MPIR_CVAR_ENABLE_GPU=0 prints 'early=0' launch "$limit" 1 "$programs/test/host_only" early
}

a_rank_without_cuda_trades_with_a_gpu() {
    prints '^0 trades went wrong' launch "$limit" 2 "$programs/test/jobs" lopsided
}

sessions_need_no_world() {
    local output
    output=$(launch "$limit" 2 "$programs/test/jobs" sessions 2>&1) || { echo "$output" && return 1; }
    [[ $output == $'0 trades went wrong\n0 trades went wrong' ]]
}

# both_are_right JOB
both_are_right() {
    local output
    output=$(launch "$limit" 2 "$programs/test/jobs" "$1" 2>&1) && [[ $output == $'right\nright' ]] && return
    echo "$output"
    return 1
}

a_session_may_have_only_its_own_rank() {
    both_are_right alone
}

a_green_context_may_end_after_a_message() {
    both_are_right green
}

messages_leave_a_capture_alone() {
    both_are_right capture
}

a_filter_that_matches_nothing_fails() {
    local filter
    for filter in 'Renamed.*' 'Staging.*:Renamed.*' '-*'; do
        ! "$programs/test/unit/tests" --gtest_filter="$filter" >"$scratch/filtered.out" &&
            grep -q '^FAIL no test matches' "$scratch/filtered.out" || return
    done
}

a_spawned_process_gets_gpu_data() {
    prints '^0 trades went wrong' launch "$limit" 1 "$programs/test/jobs" spawn
}

only_the_device_of_a_buffer_gets_a_context() {
    local output
    output=$(launch "$limit" 2 "$programs/test/jobs" contexts 2>&1) || return
    printf '%s\n' "$output"
    [[ $(LC_ALL=C sort -u <<<"$output") == $'0 trades went wrong\nactive:\nactive: last\nright' ]]
}

a_failed_allocation_without_mpi_leaves_no_work_behind() {
    prints '^refused=[1-9][0-9]+ wrong=0$' timeout "$limit" "$programs/test/out_of_memory"
}

finalize_copes_with_requests_left_behind() {
    prints '^finalised' launch "$limit" 2 "$programs/test/jobs" forgetful
}

# Without progress in the last barrier, about one run in six hangs.
finalize_never_hangs_over_tcp() {
    for _ in {1..25}; do
        UCX_TLS=tcp,self UCX_NET_DEVICES=lo CUDA_VISIBLE_DEVICES='' \
            prints sum=2 launch 20 2 "$programs/test/host_only" || return
    done
}

no_support_is_claimed_without_a_gpu() {
    CUDA_VISIBLE_DEVICES='' prints 'sum=2 .* supported=0' launch "$limit" 2 "$programs/test/host_only" &&
        MPIR_CVAR_ENABLE_GPU=0 prints 'sum=2 .* supported=0' launch "$limit" 2 "$programs/test/host_only"
}

no_driver_is_no_error() {
    mkdir -p "$scratch/no-driver"
    : >"$scratch/no-driver/libcuda.so.1"
    LD_LIBRARY_PATH=$scratch/no-driver:$LD_LIBRARY_PATH \
        prints 'sum=2 initialised=0 supported=0' launch "$limit" 2 "$programs/test/host_only"
}

the_benchmarks_layouts_arrive() {
    prints 'halo26: right' launch "$limit" 2 "$programs/bench/layouts" --check-only
}

the_benchmark_names_a_bad_argument() {
    aborts_with "'face_w' is not one of the layouts" 2 "$programs/bench/layouts" face_w
}

the_example_without_mpi_packs_a_column() {
    prints 'column 3 ends in 65283' timeout "$limit" "$programs/examples/ucx_pack"
}

info_checks_every_kind() {
    local report
    report=$("$prefix/bin/ucxvmm-info" --check --json) && python3 -c '
import json, sys
report = json.load(sys.stdin)
routes = {row["kind"]: row["same_node"]["route"] for row in report["memory"]}
assert (routes["device"], routes["vmm"], routes["pool"]) == ("direct", "direct", "relay"), routes
assert {row["kind"] for row in report["checks"] if row["ok"]} == set(routes), report["checks"]
assert report["settings"]["UCXVMM_DEVICE_STAGING"] == "64M" and report["gpus"]' <<<"$report" &&
        UCXVMM_DEVICE_STAGING=0 prints 'UCXVMM_DEVICE_STAGING: 0' "$prefix/bin/ucxvmm-info"
}

info_fails_on_a_fault() {
    CUDA_VISIBLE_DEVICES='' prints 'gpus: none' "$prefix/bin/ucxvmm-info" &&
        ! CUDA_VISIBLE_DEVICES='' "$prefix/bin/ucxvmm-info" --check &&
        ! "$prefix/bin/ucxvmm-info" --chek &&
        { [[ $driver == gpu ]] || ! CUDA_SIM_FAIL=cuMemExportToShareableHandle "$prefix/bin/ucxvmm-info" --check; }
}

without_device_staging_pools_take_the_pipeline() {
    UCXVMM_DEVICE_STAGING=0 UCXVMM_STATS=1 prints 'rank=1 route=pipeline sent=[1-9]' \
        launch "$limit" 2 "$programs/bench/layouts" --check-only --memory pool vec_16Kx16
}

a_static_cuda_runtime_gets_fresh_bytes() {
    launch "$limit" 2 "$programs/test/static_runtime"
}

check mpichversion_names_the_device
check halo_matches_the_serial_run
check stats_name_the_route
check a_profiler_sees_the_steps_of_each_route
check nothing_is_printed_unasked
check each_rank_explains_a_fallback_once
check a_bad_setting_stops_the_job
check host_traffic_leaves_cuda_alone
check support_is_known_before_mpi_init
check a_rank_without_cuda_trades_with_a_gpu
check sessions_need_no_world
check a_session_may_have_only_its_own_rank
check a_green_context_may_end_after_a_message
check messages_leave_a_capture_alone
check a_filter_that_matches_nothing_fails
if [[ $("$prefix/bin/mpichversion" --version) == *[[:space:]]4.[0-2].* ]]; then
    echo "SKIP a_spawned_process_gets_gpu_data: MPICH cannot spawn over UCX before 4.3"
else
    check a_spawned_process_gets_gpu_data
fi
check only_the_device_of_a_buffer_gets_a_context
check a_failed_allocation_without_mpi_leaves_no_work_behind
check finalize_copes_with_requests_left_behind
check finalize_never_hangs_over_tcp
check no_support_is_claimed_without_a_gpu
check no_driver_is_no_error
check the_benchmarks_layouts_arrive
check the_benchmark_names_a_bad_argument
check the_example_without_mpi_packs_a_column
check info_checks_every_kind
check info_fails_on_a_fault
check without_device_staging_pools_take_the_pipeline
if [[ $driver == gpu ]]; then
    check a_static_cuda_runtime_gets_fresh_bytes
else
    echo "SKIP a_static_cuda_runtime_gets_fresh_bytes: needs a GPU"
fi
