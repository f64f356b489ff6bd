# shellcheck shell=bash disable=SC2154
# A seeded mix of operations on many threads. Sourced by test/run, which sets the variables.

mpi 4 'Soak.*'
