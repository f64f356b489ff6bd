# shellcheck shell=bash disable=SC2154
# The tests that need no MPI. Sourced by test/run, which sets the variables.

timeout "$limit" "$programs/test/unit/tests" --gtest_filter='-Verbs.*:Ucx.*'
