# shellcheck shell=bash disable=SC2154
# Zero-copy, and staging on the GPU. Sourced by test/run, which sets the variables.

both_ends_skipped_staging() {
    grep -E 'rank=0 route=zero-copy sent=[1-9]' "$scratch/gpudirect.out" &&
        grep -E 'rank=1 route=zero-copy .* received=[1-9]' "$scratch/gpudirect.out"
}

short_blocks_were_staged_on_the_gpu() {
    grep 'not sending in place: the datatype has blocks under' "$scratch/gpudirect.out" &&
        ! grep 'ing through pinned host memory' "$scratch/gpudirect.out"
}

# UCX takes registered GPU memory over TCP too, by its own copies. So all but the NIC is real.
if [[ $driver != gpu ]]; then
    echo "SKIP gpudirect: needs a GPU"
elif use_cuda_ucx gpudirect; then
    UCXVMM_GPUDIRECT=on UCXVMM_SAME_NODE=off UCXVMM_LOG=info \
        UCX_TLS=tcp,self,cuda_copy UCX_NET_DEVICES=lo \
        mpi 2 "-Packing.*:Arithmetic.*:Lifetime.*:$elsewhere" 2>&1 | tee "$scratch/gpudirect.out"
    check both_ends_skipped_staging
    check short_blocks_were_staged_on_the_gpu
fi
