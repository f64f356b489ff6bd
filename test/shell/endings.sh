# shellcheck shell=bash disable=SC2154
# Jobs that end in unusual ways. Sourced by test/run, which sets the variables.

a_reset_before_finalize_is_silent() {
    local output
    output=$(launch "$limit" 2 "$programs/test/jobs" reset 2>&1) || return
    printf '%s\n' "$output"
    [[ $(sort -u <<<"$output") == '0 trades went wrong' ]]
}

a_heap_that_runs_out_ends_the_job() {
    aborts_with 'ucxvmm: the host is out of memory' 2 "$programs/test/starved"
}

a_malformed_message_ends_the_job() {
    aborts_with 'a peer sent a malformed message' 2 "$programs/test/jobs" garbled
}

# They only exit, for which the stock mpiexec of MPICH 4.2 often reports success.
ranks_of_two_releases_do_not_start() {
    for _ in {1..20}; do
        JOBS_OTHER_RELEASE=1 aborts_with 'different versions of ucxvmm' 2 "$programs/test/jobs" lopsided ||
            return
    done
}

# Prints "segment ID", "file PATH" and "socket NAME" for what the processes have that could outlive them.
shared_by() {
    local pid
    for pid; do
        awk '$2 ~ /w.s$/ && $6 ~ /^\/SYSV/ { print "segment", $5; next }
            $2 ~ /w.s$/ && $6 ~ /^\/(tmp|dev\/shm)\// { print "file", $6 }' "/proc/$pid/maps"
        find "/proc/$pid/fd" -lname 'socket:*' -printf '%l\n' 2>/dev/null | tr -dc '0-9\n' |
            awk 'NR == FNR { own[$1]; next } $7 in own && $8 { print "socket", $8 }' - /proc/net/unix
    done | sort -u
}

# still_there KIND NAME
still_there() {
    case $1 in
    segment) awk -v id="$2" '$2 == id { found = 1 } END { exit !found }' /proc/sysvipc/shm ;;
    file) [[ -e $2 ]] ;;
    socket) [[ -e $2 ]] || grep -qF -- " $2" /proc/net/unix ;;
    esac
}

# Sets $job and $pids. Killing a client of MPS may stop its others, so this job does without.
start_endless_job() {
    pids=()
    : >"$scratch/endless.out"
    (
        unset CUDA_MPS_PIPE_DIRECTORY
        launch 60 2 "$programs/test/jobs" endless
    ) >>"$scratch/endless.out" 2>&1 &
    job=$!
    while ((${#pids[@]} < 2)); do
        kill -0 "$job" || return
        sleep 0.1
        mapfile -t pids < <(sed -n 's/^pid //p' "$scratch/endless.out")
    done
}

# Prints the permissions of the segments and files that the processes share.
modes_of() {
    local kind name
    shared_by "$@" | while read -r kind name; do
        [[ $kind != segment ]] || awk -v id="$name" '$2 == id { print substr($3, length($3) - 2) }' /proc/sysvipc/shm
    done
    for name; do
        find "/proc/$name/fd" -lname '/dev/shm/*' -exec stat -L -c %a {} +
    done
}

shared_memory_is_the_users_alone() {
    local job pids modes
    start_endless_job || return
    modes=$(modes_of "${pids[@]}" | sort -u)
    kill -KILL "${pids[0]}"
    wait "$job" || true
    echo "$modes"
    [[ $modes == 600 ]]
}

a_killed_rank_ends_the_job_and_leaves_nothing() {
    local job pids shared kind name began status=0
    start_endless_job || return
    shared=$(shared_by "${pids[@]}")
    began=$SECONDS
    kill -KILL "${pids[0]}"
    wait "$job" || status=$?
    printf 'status %d after %d s, with:\n%s\n' $status $((SECONDS - began)) "$shared"
    ((status != 0 && SECONDS - began < 10)) && [[ $shared == *'socket @ucxvmm-'* ]] || return
    timeout 5 tail --pid="${pids[1]}" -s 0.1 -f /dev/null || return
    while read -r kind name; do
        ! still_there "$kind" "$name" || return
    done <<<"$shared"
}

ranks_end_when_their_launcher_has_gone() {
    local job pids pid status=0
    start_endless_job || return
    kill -KILL "$(ps -o ppid= -p "${pids[0]}" | tr -d ' ')"
    wait "$job" || true
    for pid in "${pids[@]}"; do
        timeout 20 tail --pid="$pid" -s 0.1 -f /dev/null || { status=1 && kill -KILL "$pid"; }
    done
    return $status
}

check a_reset_before_finalize_is_silent
check ranks_of_two_releases_do_not_start
check a_malformed_message_ends_the_job
check a_heap_that_runs_out_ends_the_job
check shared_memory_is_the_users_alone
check a_killed_rank_ends_the_job_and_leaves_nothing
check ranks_end_when_their_launcher_has_gone
