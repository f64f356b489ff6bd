# shellcheck shell=bash disable=SC2154
# The suite cuda-ucx: the tests on a UCX with CUDA support. Sourced by test/run, which sets the
# variables.

if use_cuda_ucx "$suite"; then
    timeout "$limit" "$programs/test/unit/tests" --gtest_filter='Ucx.*:Public.*:ZeroCopy.*' &&
        mpi 2 "-$elsewhere" && UCXVMM_SAME_NODE=off mpi 2 "-Packing.*:Arithmetic.*:$elsewhere"
fi
