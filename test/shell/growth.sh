# shellcheck shell=bash disable=SC2154
# Costs that must stay level. Sourced by test/run, which sets the variables.

mpi 2 'Growth.*'
