# shellcheck shell=bash disable=SC2154
# The kernels under compute-sanitizer. Sourced by test/run, which sets the variables.

if [[ $driver != gpu ]] || ! command -v compute-sanitizer >/dev/null; then
    echo "SKIP compute-sanitizer: needs a GPU and the compute-sanitizer command"
    return
fi
for tool in memcheck racecheck initcheck synccheck; do
    # The library asks questions that the driver may refuse. Those are not kernel errors.
    if timeout "$limit" compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no \
        "$programs/test/unit/tests" --gtest_filter='Copying.*' 2>&1 | sed 's/^/  /'; then
        echo "PASS $tool"
    else
        echo "FAIL $tool"
    fi
done
