# shellcheck shell=bash disable=SC2154
# Jobs that end in unusual ways. Sourced by test/run, which sets the variables.

a_reset_before_finalize_is_silent() {
    local output
    output=$(launch "$limit" 2 "$programs/test/jobs" reset 2>&1) || return
    printf '%s\n' "$output"
    [[ $(sort -u <<<"$output") == '0 trades went wrong' ]]
}

ranks_of_two_releases_do_not_start() {
    local output status=0
    output=$(launch 60 1 -env JOBS_OTHER_RELEASE 1 "$programs/test/jobs" lopsided : \
        -n 1 "$programs/test/jobs" lopsided 2>&1) || status=$?
    printf '%s\n' "$output"
    ((status != 0 && status != 124)) && [[ $output == *'different versions of ucxvmm'* ]]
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

a_killed_rank_ends_the_job_and_leaves_nothing() {
    local job shared kind name began status=0
    local -a pids=()
    : >"$scratch/endless.out"
    launch 60 2 "$programs/test/jobs" endless >>"$scratch/endless.out" 2>&1 &
    job=$!
    while ((${#pids[@]} < 2)); do
        kill -0 $job || return
        sleep 0.1
        mapfile -t pids < <(sed -n 's/^pid //p' "$scratch/endless.out")
    done
    shared=$(shared_by "${pids[@]}")
    began=$SECONDS
    kill -KILL "${pids[0]}"
    wait $job || status=$?
    printf 'status %d after %d s, with:\n%s\n' $status $((SECONDS - began)) "$shared"
    ((status != 0 && SECONDS - began < 10)) && [[ $shared == *'socket @ucxvmm-'* ]] || return
    timeout 5 tail --pid="${pids[1]}" -s 0.1 -f /dev/null || return
    while read -r kind name; do
        ! still_there "$kind" "$name" || return
    done <<<"$shared"
}

check a_reset_before_finalize_is_silent
check ranks_of_two_releases_do_not_start
if [[ $driver == gpu ]]; then
    echo "SKIP a_killed_rank_ends_the_job_and_leaves_nothing: killing a client of MPS may stop its others"
else
    check a_killed_rank_ends_the_job_and_leaves_nothing
fi
