# shellcheck shell=bash disable=SC2154
# Reads MPICH's lists of tests, and chooses lines from them. Sourced by test/mpich/run.
# A line is "DIRECTORY/PROGRAM RANKS MARK=VALUE...", and is known by its index in $lines.

# gather_lines 'LIST...' DIRECTORY...
# Reads every such list at or under the directories. configure writes some, and the rest are source.
gather_lines() {
    local source=$work/source/test/mpi directory name list program ranks marks
    for directory in $(cd "$source" && for name in "${@:2}"; do find "$name" -type d | LC_ALL=C sort; done); do
        for name in $1; do
            list=$tree/$directory/$name
            [[ -f $list ]] || list=$source/$directory/$name
            [[ -f $list ]] || continue
            awk '{ sub(/#.*/, ""); $1 = $1 } NF' "$list" | while read -r program ranks marks; do
                [[ -d $source/$directory/$program ]] || echo "$directory/$program ${ranks:-2}${marks:+ $marks}"
            done
        done
    done
}

# choose_lines PATTERN...
# Sets $lines, and $chosen to the indexes of those that match a pattern.
choose_lines() {
    local pattern
    [[ -s $tree/lines ]] || fail "$tree/lines is missing or empty, so there are no tests to run."
    # shellcheck disable=SC2034 # the caller's
    mapfile -t -O 1 lines <"$tree/lines"
    for pattern; do
        grep -qE -- "$pattern" "$tree/lines" || fail "no line matches '$pattern'; see --list."
    done
    # shellcheck disable=SC2034 # the caller's
    mapfile -t chosen < <(grep -nE -f <(printf '%s\n' "$@") "$tree/lines" | cut -d : -f 1)
}

# The programs of the chosen lines.
chosen_programs() {
    local index
    for index in "${chosen[@]}"; do
        echo "${lines[index]%% *}"
    done | sort -u
}
