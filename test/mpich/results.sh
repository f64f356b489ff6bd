# shellcheck shell=bash disable=SC2154
# Keeps the results, in ours.tsv and stock.tsv, and reports them. Sourced by test/mpich/run.
# A result counts only for the line whose index and text it has.

# record LIBRARY INDEX VERDICT SECONDS REASON
record() {
    printf '%s\t%s\t%s\t%s\t%s\n' "${@:2}" "${lines[$2]}" >>"$results/$1.tsv"
}

# forget LIBRARY INDEX...
forget() {
    local file=$results/$1.tsv
    awk -F '\t' -v gone=" ${*:2} " '!index(gone, " " $1 " ")' "$file" >"$file.new"
    mv "$file.new" "$file"
}

# results_of LIBRARY INDEX...
# Prints a result for each index, with the verdict "none" where there is none.
results_of() {
    awk -F '\t' -v OFS='\t' -v wanted="${*:2}" '
        NR == FNR { line[NR] = $0; next }
        $5 == line[$1] { result[$1] = $0 }
        END {
            count = split(wanted, indexes, " ")
            for (n = 1; n <= count; ++n) {
                i = indexes[n]
                if (i in result) print result[i]; else print i, "none", 0, "no result", line[i]
            }
        }' "$tree/lines" "$results/$1.tsv"
}

# with_verdict PATTERN LIBRARY INDEX...
with_verdict() {
    results_of "${@:2}" | awk -F '\t' -v pattern="^($1)$" '$2 ~ pattern { print $1 }'
}

# Fails unless each chosen line passed, was left out for a stated reason, or failed on stock too.
report() {
    local index verdict reason line stock_verdict stock_reason passed=0 ours=0 shared=0 not_run=0
    say "The slowest lines, in seconds"
    results_of ours "${chosen[@]}" | sort -t $'\t' -k 3,3gr | awk -F '\t' 'NR <= 5 { print $3, $5 }'
    say "Results, which are also in $results"
    while IFS=$'\t' read -r index verdict _ reason line _ stock_verdict _ stock_reason _; do
        if [[ $verdict == passed ]]; then
            ((++passed))
        elif [[ $verdict == not-run ]]; then
            ((++not_run))
            echo "NOT RUN $line: $reason"
        elif [[ $verdict == failed && $stock_verdict == failed && $compare == yes ]]; then
            ((++shared))
            echo "STOCK TOO $line: $reason; on stock, $stock_reason"
        else
            ((++ours))
            echo "FAIL $line: $reason"
            [[ ! -f $results/ours-$index.log ]] || sed -n '1,12s/^/    /p' "$results/ours-$index.log"
        fi
    done < <(paste <(results_of ours "${chosen[@]}") <(results_of stock "${chosen[@]}"))
    if [[ $compare == yes ]]; then
        echo "$passed passed, $ours failed here only, $shared failed on stock too, $not_run not run; $SECONDS s"
    else
        echo "$passed passed, $ours failed, $not_run not run; $SECONDS s"
    fi
    ((ours == 0))
}
