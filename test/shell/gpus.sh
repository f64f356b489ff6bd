# shellcheck shell=bash disable=SC2154
# Two simulated GPUs. Sourced by test/run, which sets the variables.

# pair_of_gpus DEVICES_OF_RANK_0 DEVICES_OF_RANK_1 ROUTE [FILTER]
pair_of_gpus() {
    local test=("$mpi_tests" --gtest_filter="${4:-*NumberTheGpusDifferently}")
    EXPECT_ROUTE=$3 launch "$limit" 1 -env CUDA_VISIBLE_DEVICES "$1" "${test[@]}" : \
        -n 1 -env CUDA_VISIBLE_DEVICES "$2" "${test[@]}"
}

if [[ $driver != simulated ]]; then
    echo "SKIP gpus: needs the simulated driver, to turn peer access on and off"
    return
fi
pair_of_gpus 0,1 1,0 direct && pair_of_gpus 0 1 direct &&
    CUDA_SIM_LINK=pcie pair_of_gpus 0,1 1,0 direct 'Pcie.*:Windows.*' &&
    CUDA_SIM_PEER_ACCESS=0 pair_of_gpus 1,0 1 direct &&
    CUDA_SIM_PEER_ACCESS=0 pair_of_gpus 0,1 1,0 pipeline &&
    CUDA_SIM_PEER_ACCESS=0 pair_of_gpus 0 1 pipeline &&
    CUDA_SIM_PEER_ACCESS=0 mpi 2 '*RanksOnDifferentGpus'
