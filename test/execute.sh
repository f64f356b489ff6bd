# shellcheck shell=bash disable=SC2154
# Starts suites and reports on them. Sourced by test/run, which sets the variables.

passed=0 failed=0 skipped=0
# The suites that are running, by process ID.
name_of=() folder_of=() start_of=()

# start_suite NAME
start_suite() {
    local suite=$1 folder
    folder=$(mktemp -d -p "$work")
    (
        # A suite goes on after a test fails.
        set +e
        scratch=$folder/scratch
        mkdir "$scratch"
        # shellcheck source=test/shell/common.sh
        source "$root/test/shell/common.sh"
        # shellcheck source=/dev/null
        source "$root/test/shell/${suite%%-*}.sh"
    ) >"$folder/log" 2>&1 &
    name_of[$!]=$suite folder_of[$!]=$folder start_of[$!]=$SECONDS
}

count() {
    grep -c "^$1 " "$2" || true
}

# report PID
report() {
    local suite=${name_of[$1]} log=${folder_of[$1]}/log began=${start_of[$1]} status=0
    wait "$1" || status=$?
    if ((status > 1 || (status == 1 && $(count FAIL "$log") == 0))) ||
        ! grep -qE '^(PASS|FAIL|SKIP) ' "$log"; then
        echo "FAIL $suite ended with status $status after: $(grep '^START ' "$log" | tail -n 1)" >>"$log"
    fi
    if (($(count FAIL "$log") > 0)); then
        grep -vE '^(START|PASS|SKIP|FAIL|NOTE) |^ucxvmm: rank=' "$log" | tail -n 100 || true
    fi
    grep -E '^(FAIL|SKIP|NOTE) ' "$log" || true
    echo "$suite: $(count PASS "$log") passed; $(count FAIL "$log") failed;" \
        "$(count SKIP "$log") skipped; $((SECONDS - began)) s"
    ((passed += $(count PASS "$log"), failed += $(count FAIL "$log"), skipped += $(count SKIP "$log"), 1))
}

# wait_until_fewer_than COUNT
# It polls, because `wait -n` cannot say which process ended before Bash 5.1.
wait_until_fewer_than() {
    local pid
    while ((${#name_of[@]} >= $1)); do
        sleep 0.1
        for pid in "${!name_of[@]}"; do
            ! kill -0 "$pid" 2>/dev/null || continue
            report "$pid"
            unset 'name_of[pid]'
        done
    done
}

end_with_descendants() {
    local pid children
    for pid; do
        mapfile -t children < <(pgrep -P "$pid")
        kill "$pid" 2>/dev/null || true
        end_with_descendants "${children[@]}"
    done
}

# Commands in the background ignore an interrupt.
stop_suites() {
    end_with_descendants "${!name_of[@]}"
}
