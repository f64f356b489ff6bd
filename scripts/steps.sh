# shellcheck shell=bash
# Runs the steps of a build with a log for each. The caller sets $build.

say() {
    printf '==> %s\n' "$*"
}

fail() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# show_progress LOG
# The time so far and the log's last line, until standard input ends: in one place on a terminal,
# and otherwise twice a minute.
show_progress() {
    local began=$SECONDS period=30 format='    %d:%02d %.60s\n' last
    [[ ! -t 1 ]] || period=1 format='\r\e[K    %d:%02d %.60s'
    until read -r -t $period || (($? <= 128)); do
        last=$(tail -n 1 "$1" | tr -s '[:space:]' ' ')
        # shellcheck disable=SC2059 # it is one of the two above
        printf "$format" $(((SECONDS - began) / 60)) $(((SECONDS - began) % 60)) "${last# }"
    done
    [[ ! -t 1 ]] || printf '\r\e[K'
}

# step TITLE NAME COMMAND...
step() {
    local title=$1 log=${build:?}/logs/$2.log status
    shift 2
    say "$title"
    # Testing the status directly would switch off errexit inside the command.
    set +e
    (
        set -e
        "$@" >"$log" 2>&1
    ) | show_progress "$log"
    status=${PIPESTATUS[0]}
    set -e
    if ((status != 0)); then
        tail -n 25 "$log" >&2
        fail "that step failed. The whole log is $log"
    fi
}

# step_once TITLE NAME INPUTS PRODUCT COMMAND...
# Skips the step if it last succeeded with the same inputs and its product is still there.
step_once() {
    local title=$1 name=$2 inputs=$3 product=$4 stamp=${build:?}/stamps/$2
    shift 4
    if [[ -e $product && -f $stamp && $(head -n 1 "$stamp") == "${inputs//$'\n'/ }" ]]; then
        say "${title% (*}: up to date"
        return
    fi
    rm -f "$stamp"
    step "$title" "$name" "$@"
    # The time makes the stamp itself a usable input of later steps.
    printf '%s\n%s\n' "${inputs//$'\n'/ }" "$(date +%s)" >"$stamp"
}

checksum_of() {
    find "$1" -type f -print0 | sort -z | xargs -0 cat | cksum
}
