# shellcheck shell=bash disable=SC2154
# Real verbs, on Soft-RoCE in an emulated machine. Sourced by test/run, which sets the variables.
# RDMA_KERNEL may list .deb files with another kernel than the distribution's.

received_packets() {
    cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts
}

# UCX may use nothing else, but MPICH or the library might go around it. No packet holds more than
# 4096 bytes, so the payload gives a least number of them.
the_bytes_crossed_the_device() {
    local bytes packets=$(($(received_packets) - packets_before))
    bytes=$(awk -F '[ =]' '/^ucxvmm: rank=.* received_bytes=/ {
        for (i = 1; i < NF; ++i) if ($i == "received_bytes") sum += $(i + 1)
    } END { printf "%.0f", sum }' "$scratch/verbs.log")
    echo "The ranks received $bytes bytes, and the device $packets packets."
    ((bytes > 1024 * 1024 && packets * 4096 >= bytes))
}

# Zero-copy with ODP and a UCX that keeps to it, and otherwise the pipeline.
registration_tests() {
    EXPECT_MANAGED_ROUTE=$(UCXVMM_SAME_NODE=off "$prefix/bin/ucxvmm-info" | awk '
        /kind: managed/ { found = 1 } found && /route:/ && !route { route = $2 } END { print route }')
    export EXPECT_MANAGED_ROUTE
    echo "Managed memory is to take the route $EXPECT_MANAGED_ROUTE."
    "$programs/test/unit/tests" --gtest_filter='Verbs*' &&
        UCXVMM_SAME_NODE=off launch "$limit" 2 "$programs/test/mpi/tests" --gtest_filter='Verbs*'
}

# It leaves the device without an address.
a_lost_link_ends_the_job() {
    local log=$scratch/lost.log job
    : >"$log"
    UCXVMM_SAME_NODE=off launch 60 2 "$programs/test/jobs" endless >"$log" 2>&1 &
    job=$!
    while (($(grep -c '^pid' "$log") < 2)) && kill -0 $job; do
        sleep 0.3
    done
    PATH=$PATH:/usr/sbin:/sbin ip address flush dev roce0
    ! wait $job && grep -E 'its connection to a peer has failed|failed in UCX' "$log"
}

in_the_guest() {
    local status=0 packets_before
    local filter='*.F1_*:Routes.EagerEnds*:Routes.HostMemoryOnEitherSide:*Modes.NonblockingIn*'
    export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1
    registration_tests || status=$?
    if [[ -d $root/build/cuda-ucx ]]; then
        LD_LIBRARY_PATH=$root/build/cuda-ucx/lib:$LD_LIBRARY_PATH registration_tests || status=$?
    fi
    packets_before=$(received_packets)
    UCXVMM_SAME_NODE=off launch "$limit" 2 "$programs/test/mpi/tests" --gtest_filter="$filter" 2>&1 |
        tee "$scratch/verbs.log" || status=$?
    check the_bytes_crossed_the_device
    check a_lost_link_ends_the_job
    return $status
}

boot_the_guest() {
    local -a files options=(--timeout "$limit")
    local file
    read -ra files <<<"${RDMA_KERNEL-}"
    for file in "${files[@]}"; do
        options+=(--kernel "$file")
    done
    # The guest has no GPU, whatever this machine has.
    [[ $driver == simulated ]] || use_simulated_driver
    "$root/test/rdma/guest" "${options[@]}" bash -o pipefail -c "$(
        declare -p root prefix programs limit
        declare -f check launch received_packets the_bytes_crossed_the_device registration_tests \
            a_lost_link_ends_the_job in_the_guest
    ); scratch=/tmp; in_the_guest"
}

if [[ ! -f $root/configure.ac ]] || ! command -v apt-get >/dev/null; then
    echo "SKIP rdma: needs the source tree and apt"
elif [[ $(uname -m) != x86_64 ]]; then
    echo "SKIP rdma: needs an x86-64 machine"
elif [[ -z ${RDMA_KERNEL-} ]] && ! grep -qx ID=debian /etc/os-release; then
    echo "SKIP rdma: needs Debian, or kernel packages in RDMA_KERNEL"
else
    boot_the_guest
fi
