# shellcheck shell=bash
# Starting the built programs, from a build tree or an unpacked bundle. Needs steps.sh.

# Sets $prefix and $programs from leading --prefix and --programs, and $rest to what follows.
read_locations() {
    prefix=${root:?}/build/prefix
    programs=$root/build/ucxvmm
    while [[ ${1-} == --prefix || ${1-} == --programs ]]; do
        [[ -d ${2-} ]] || fail "$1 needs a directory, and '${2-}' is none."
        printf -v "${1#--}" %s "$(realpath -- "$2")"
        shift 2
    done
    # shellcheck disable=SC2034 # the caller's
    rest=("$@")
    [[ -x $programs/test/find_gpu ]] || fail "nothing is built in $programs. Run ./quickstart build first."
    [[ -x $prefix/bin/mpiexec || $* == unit ]] || fail "$prefix holds no MPICH. Run ./quickstart build first."
    # A bundle may be unpacked anywhere, and brings libraries that the machine may lack.
    export LD_LIBRARY_PATH=$prefix/lib:$prefix/carried${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# Prints the GPU's name, or fails.
find_gpu() {
    "$programs/test/find_gpu" 2>/dev/null
}

use_simulated_driver() {
    export LD_LIBRARY_PATH=$programs/test/sim/.libs:$LD_LIBRARY_PATH
    unset CUDA_VISIBLE_DEVICES
}

# launch SECONDS RANKS COMMAND...
# Idle ranks yield if they outnumber the cores. A caller with only a share of those sets $cores.
launch() {
    local -x LD_PRELOAD=${LD_PRELOAD-} LD_LIBRARY_PATH=${LD_LIBRARY_PATH-}
    if (($2 > ${cores:-$(nproc)})); then
        # By name, as LD_PRELOAD cannot hold a path with a space.
        LD_LIBRARY_PATH=$programs/test/mpich/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        LD_PRELOAD=yield.so${LD_PRELOAD:+:$LD_PRELOAD}
    fi
    timeout --kill-after=5 "$1" "$prefix/bin/mpiexec" -launcher fork -n "$2" "${@:3}" </dev/null
}

# Ranks that share a GPU take time slices of it, unless MPS runs them side by side.
start_mps() {
    command -v nvidia-cuda-mps-control >/dev/null || return 1
    mps_directory=$(mktemp -d)
    export CUDA_MPS_PIPE_DIRECTORY=$mps_directory CUDA_MPS_LOG_DIRECTORY=$mps_directory
    nvidia-cuda-mps-control -d && return
    stop_mps
    return 1
}

stop_mps() {
    [[ -n ${mps_directory-} ]] || return 0
    echo quit | timeout 30 nvidia-cuda-mps-control || true
    rm -rf "$mps_directory"
    unset mps_directory CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_LOG_DIRECTORY
}
