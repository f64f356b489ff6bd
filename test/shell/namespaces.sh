# shellcheck shell=bash disable=SC2154
# Two ranks in two network namespaces, which the library must take for two nodes without being
# told. Sourced by test/run, which sets the variables.

# between_namespaces COMMAND...
# The namespaces are named in a private /run, so they vanish with the last process.
between_namespaces() {
    local -a as_root=()
    ((EUID == 0)) || as_root=(--map-root-user)
    PATH=$PATH:/usr/sbin:/sbin unshare "${as_root[@]}" --mount --net bash -ec "$(
        declare -p prefix
        declare -f launch join_namespaces cut_the_wire_under
    )"'; join_namespaces; "$@"' bash "$@"
}

join_namespaces() {
    local side
    mount -n -t tmpfs names /run
    ip netns add node1
    ip netns add node2
    ip link add wire netns node1 type veth peer name wire netns node2
    for side in 1 2; do
        ip -n node$side address add 192.0.2.$side/24 dev wire
        ip -n node$side link set lo up
        ip -n node$side link set wire up
    done
    # UCX passes over a link that is not running yet, and the kernel may take a second to say so.
    for side in 1 2; do
        for _ in {1..50}; do
            [[ $(ip netns exec node$side cat /sys/class/net/wire/operstate) != up ]] || continue 2
            sleep 0.1
        done
        return 1
    done
}

only_remote_routes_carried_messages() {
    local log=$scratch/namespaces.out
    (($(grep -cE '^ucxvmm: rank=[01] route=direct ' "$log") == 2)) &&
        (($(grep -cE '^ucxvmm: rank=[01] route=pipeline sent=[1-9]' "$log") == 2)) &&
        ! grep -E '^ucxvmm: rank=[01] route=(direct|relay) .*(sent|received)=[1-9]' "$log"
}

# launch_on_two_nodes FILTER
launch_on_two_nodes() {
    local -a tests=("$programs/test/mpi/tests" "--gtest_filter=$1")
    # mpiexec stays outside: its ranks reach it through descriptors that they inherit.
    EXPECT_REMOTE=1 UCX_TLS=tcp,self UCX_NET_DEVICES=wire UCX_PROTO_ENABLE=n between_namespaces \
        launch "$limit" 1 ip netns exec node1 "${tests[@]}" : -n 1 ip netns exec node2 "${tests[@]}" 2>&1
}

# cut_the_wire_under LOG COMMAND...
cut_the_wire_under() {
    local log=$1 job node
    shift
    for node in node1 node2; do
        ip netns exec $node tee /proc/sys/net/ipv4/tcp_retries2 <<<3 >/dev/null
    done
    launch 30 1 ip netns exec node1 "$@" : -n 1 ip netns exec node2 "$@" >"$log" 2>&1 &
    job=$!
    while (($(grep -c '^pid' "$log") < 2)) && kill -0 $job; do
        sleep 0.1
    done
    sleep 0.2
    ip -n node1 link set wire down
    wait $job
}

# By default UCX's keepalive takes half a minute, and the kernel's retries a quarter of an hour.
a_cut_link_ends_the_job() {
    local log=$scratch/cut.out
    : >"$log"
    ! UCX_TLS=tcp,self UCX_NET_DEVICES=wire UCX_TCP_KEEPIDLE=1s UCX_TCP_KEEPINTVL=1s UCX_TCP_KEEPCNT=2 \
        between_namespaces cut_the_wire_under "$log" "$programs/test/jobs" endless &&
        grep 'its connection to a peer has failed' "$log"
}

run_across_the_wire() {
    local status=0
    # A message to oneself never crosses the wire, and the tests of groups send some.
    launch_on_two_nodes "-Lifetime.*:Packing.*:*ToOneself*:*WithinCommSelf*:*ADeleteCallback*:$elsewhere:$groups" |
        tee "$scratch/namespaces.out" || status=$?
    check only_remote_routes_carried_messages
    launch_on_two_nodes "$groups" || status=$?
    check a_cut_link_ends_the_job
    return $status
}

if refusal=$(between_namespaces true 2>&1); then
    run_across_the_wire
else
    echo "SKIP namespaces: cannot join two network namespaces with unshare and ip: ${refusal%%$'\n'*}"
fi
