# shellcheck shell=bash disable=SC2154
# Runs lines on the MPICH in $prefix, and judges them. Sourced by test/mpich/run.

# Runs a line, with its output in a file, and sets $verdict and $reason. It changes the directory
# and the environment, so it belongs in a subshell.
# shellcheck disable=SC2034 # the caller's
try_line() {
    local log=$2 mark seconds=180 status=0 may_warn=no began=$SECONDS
    local -a words arguments=()
    read -ra words <<<"$1"
    local program=$tree/${words[0]}
    verdict=not-run
    for mark in "${words[@]:2}"; do
        case $mark in
        arg=*) arguments+=("${mark#*=}") ;;
        env=*) export "${mark#*=}" ;;
        timeLimit=*) seconds=${mark#*=} ;;
        xfail=*) local limit=20 ;; # MPICH expects these to fail, and some do so by hanging
        mem=*)
            reason="needs ${mark#*=} GB, and --memory is $memory"
            awk "BEGIN { exit ${mark#*=} > $memory }" || return 0
            ;;
        strict=* | mpix=*) ;; # these excuse other MPIs than MPICH
        gpu=* | lock=*) ;;    # it could use a GPU; it has many ranks
        resultTest=TestAllowWarnings) may_warn=yes ;;
        *=*) reason="has the unknown mark $mark" && return ;;
        esac
    done
    seconds=${limit:-$seconds}

    verdict=unusable
    if [[ ! -x $program ]]; then
        reason="the program is missing" && return
    elif [[ $(ldd "$program") != *"=> $prefix/lib/libmpi.so"* ]]; then
        reason="the program does not load $prefix/lib/libmpi.so" && return
    fi

    cd "${program%/*}" || return
    launch "$seconds" "${words[1]}" "./${program##*/}" "${arguments[@]}" >"$log" 2>&1 || status=$?
    verdict=failed
    if ((status != 0 && SECONDS - began >= seconds)); then
        reason="no end after $seconds s"
    elif ((status != 0)); then
        reason="exit status $status"
    elif (($(grep -acE '^\s*No [Ee]rrors\s*$' "$log") != 1)); then
        reason='did not print "No Errors" once'
    elif [[ $may_warn == no ]] && grep -aqvE '^\s*(No [Ee]rrors|Test Passed)\s*$' "$log"; then
        reason="unexpected output"
    else
        verdict=passed reason=-
    fi
}

# run_line LIBRARY INDEX
run_line() {
    local log=$results/$1-$2.log began=${EPOCHREALTIME//[.,]/} verdict reason tenths
    rm -f "$log"
    try_line "${lines[$2]}" "$log"
    tenths=$(((${EPOCHREALTIME//[.,]/} - began) / 100000))
    record "$1" "$2" "$verdict" "$((tenths / 10)).$((tenths % 10))" "$reason"
    if [[ $verdict == passed ]]; then
        rm "$log"
    else
        echo "$1: $verdict, $reason: ${lines[$2]}"
    fi
}

# run_lines LIBRARY INDEX...
# Lines that MPICH marks as needing much memory come last, and run alone.
run_lines() {
    local library=$1 index started=0
    local -a large=()
    shift
    for index; do
        if [[ ${lines[index]} == *' mem='* ]]; then
            large+=("$index")
            continue
        fi
        while (($(jobs -pr | wc -l) >= jobs)); do wait -n || true; done
        cores=$(($(nproc) / jobs)) run_line "$library" "$index" &
        ((++started % 100)) || say "$started of $# lines started"
    done
    wait
    for index in "${large[@]}"; do
        run_line "$library" "$index" &
        wait
    done
}

# Ends the lines that are running, and leaves them without a result.
stop_lines() {
    local worker launcher
    for worker in $(jobs -pr); do
        launcher=$(pgrep -P "$worker") || true
        # shellcheck disable=SC2086 # there may be none
        kill "$worker" $launcher 2>/dev/null || true
    done
}
