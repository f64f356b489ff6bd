# shellcheck shell=bash disable=SC2154
# Tests test/mpich/run on made-up lines. Sourced by test/shell/scripts.sh.

# made_up_suite LINE...
# Sets $work to a suite of these lines, whose "stock" MPICH is ours under another name.
made_up_suite() {
    local tree
    work=$(mktemp -d -p "$scratch")
    ln -s "$prefix" "$work/stock"
    for tree in "$work"/{host,gpu}; do
        mkdir -p "$tree/pt2pt"
        ln -s "$programs/test/mpich/subject" "$tree/pt2pt/subject"
        ln -s subject "$tree/pt2pt/bottom"
        printf 'pt2pt/%s\n' "$@" >"$tree/lines"
    done
}

run_made_up() {
    "$root/test/mpich/run" --prefix "$prefix" --programs "$programs" --work "$work" --no-build "$@"
}

# ends_with STATUS ARGUMENT...
ends_with() {
    local status=0
    run_made_up "${@:2}" >"$work/output" 2>&1 || status=$?
    sed 's/^/  /' "$work/output"
    ((status == $1))
}

# reported TEXT...
reported() {
    local text
    for text; do
        grep -qF -- "$text" "$work/output" || return
    done
}

mpich_suite_reports_each_way_to_fail() {
    made_up_suite 'subject 2' 'subject 2 arg='{wrong,silent,noisy,status} 'subject 2 arg=hang timeLimit=3' 'absent 2'
    ends_with 1 --simulated --jobs 3 && reported '1 passed, 6 failed, 0 not run' \
        'FAIL pt2pt/subject 2 arg='{wrong,silent}': did not print "No Errors"' \
        'FAIL pt2pt/subject 2 arg=noisy: unexpected output' 'FAIL pt2pt/subject 2 arg=status: exit status 3' \
        'FAIL pt2pt/subject 2 arg=hang timeLimit=3: no end after 3 s' 'FAIL pt2pt/absent 2: the program is missing'
}

mpich_suite_excuses_only_what_fails_on_stock() {
    made_up_suite 'subject 2 arg='{wrong,wrong-here} 'absent 2'
    ends_with 0 'wrong$' && reported 'STOCK TOO pt2pt/subject 2 arg=wrong:' &&
        ends_with 1 wrong && reported '0 passed, 1 failed here only, 1 failed on stock too' &&
        ends_with 1 absent
}

mpich_suite_distrusts_a_broken_stock() {
    made_up_suite 'subject 2 arg=wrong'
    rm "$work/stock"
    ends_with 1 && reported 'does not work: the program does not load'
}

mpich_suite_says_what_it_left_out() {
    made_up_suite 'subject 1 '{mem=1.5,mem=2.5,colour=red,xfail=ticket}
    ends_with 0 --memory 2 && reported '2 passed, 0 failed here only, 0 failed on stock too, 2 not run' \
        'NOT RUN pt2pt/subject 1 mem=2.5: needs 2.5 GB' 'NOT RUN pt2pt/subject 1 colour=red: has the unknown mark'
}

mpich_suite_resumes_and_repeats() {
    made_up_suite 'subject 1 arg=needs-repair'{,' env=REPAIRED=1'} 'subject 2'
    ends_with 1 --simulated repair && ends_with 1 --simulated --resume &&
        reported 'Running 1 lines' '2 passed, 1 failed' &&
        REPAIRED=1 ends_with 0 --simulated --failed && reported 'Running 1 lines' '3 passed, 0 failed'
}

mpich_suite_names_a_bad_argument() {
    made_up_suite 'subject 2'
    refuses "unknown argument '--fast'" run_made_up --fast && refuses 'positive whole' run_made_up --jobs 0 &&
        refuses "no line matches 'rma'" run_made_up subject rma && refuses 'an earlier run' run_made_up --failed &&
        CUDA_VISIBLE_DEVICES='' refuses 'there is no GPU' run_made_up --gpu
}

check mpich_suite_reports_each_way_to_fail
check mpich_suite_excuses_only_what_fails_on_stock
check mpich_suite_distrusts_a_broken_stock
check mpich_suite_says_what_it_left_out
check mpich_suite_resumes_and_repeats
check mpich_suite_names_a_bad_argument
