# shellcheck shell=bash disable=SC2154
# Driver calls and host allocations that fail. Sourced by test/run, which sets the variables.

mpi 2 '*Faults.*' && mpi 4 'CollectiveFaults.*' &&
    UCXVMM_SAME_NODE=off mpi 2 '*Faults.*/long_device*:*Faults.*/get'
