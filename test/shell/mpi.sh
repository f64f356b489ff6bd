# shellcheck shell=bash disable=SC2154
# The MPI tests, under various settings and numbers of ranks. Sourced by test/run, which sets the
# variables.

# Blocking collectives that wait for nonblocking ones, and MPICH's second scheduler.
other_algorithms() {
    local name
    for name in ALLGATHER ALLREDUCE ALLTOALL BCAST GATHER REDUCE SCAN SCATTER; do
        export "MPIR_CVAR_${name}_INTRA_ALGORITHM=nb"
    done
    mpi 3 'FailedCollectives.*' || return
    for name in ALLREDUCE BCAST SCATTER; do
        export "MPIR_CVAR_I${name}_INTRA_ALGORITHM=tsp_tree"
    done
    mpi 3 'FailedCollectives.*'
}

case $suite in
mpi) mpi 2 "-$elsewhere" ;;
mpi-remote) UCXVMM_SAME_NODE=off mpi 2 "-Packing.*:Arithmetic.*:$elsewhere" ;;
mpi-large)
    export CUDA_SIM_WIDE=1
    mpi 2 'Large.*:FullDevice.*' && mpi 2 'LargeCounts.*' && mpi 2 'LargeFiles.*' &&
        UCXVMM_SAME_NODE=off mpi 2 'Large.Five*'
    ;;
mpi-tcp)
    UCX_TLS=tcp,self UCX_NET_DEVICES=lo UCX_PROTO_ENABLE=n UCXVMM_SAME_NODE=off \
        mpi 2 "-Packing.*:Arithmetic.*:Lifetime.*:$elsewhere"
    ;;
mpi-4-ranks) mpi 4 "$groups:Wildcards.*:*.F1_*:Allocators.Exportable*" ;;
mpi-odd-ranks) mpi 3 "$groups" && mpi 7 "$groups" && UCXVMM_SAME_NODE=off mpi 3 'Merged.*' ;;
mpi-algorithms) other_algorithms ;;
mpi-vcis)
    # Apart, because a VCI that still maps freed memory sends another's message by the relay.
    export MPIR_CVAR_CH4_NUM_VCIS=4 UCX_PROTO_ENABLE=n
    mpi 2 '*Modes.*:*.F1_*' && mpi 2 "$groups" && mpi 2 'Lifetime.Threads*' &&
        MPIR_CVAR_CH4_RESERVE_VCIS=1 mpi 2 'Streams.*'
    ;;
mpi-staging)
    UCXVMM_DEVICE_STAGING=8M UCXVMM_PINNED_STAGING=8M mpi 2 '*TheRelay*:*HostMemoryOn*:*InOrder'
    ;;
esac
