# shellcheck shell=bash disable=SC2154
# Many messages and ranks, with the least staging. Sourced by test/run, which sets the variables.

export UCXVMM_DEVICE_STAGING=8M UCXVMM_PINNED_STAGING=8M
mpi 2 'Pressure.*Unexpected*' && mpi 4 'Pressure.*Absent*' &&
    UCX_TLS=tcp,self UCX_NET_DEVICES=lo UCXVMM_SAME_NODE=off mpi 4 'Pressure.*Absent*' &&
    { [[ $driver == gpu ]] || mpi 32 'Pressure.Everyone*'; }
