# shellcheck shell=bash disable=SC2154
# Programs that reach MPI from other languages, or were built for another MPICH. Sourced by
# test/run, which sets the variables.

# Succeeds if the command does, and rank 0 has sent straight from its GPU memory.
goes_direct() {
    UCXVMM_STATS=1 prints 'rank=0 route=direct sent=[1-9]' "$@"
}

# mpi4py's wheels hold a build for each family of MPI.
python_example() {
    MPI4PY_MPIABI=mpich goes_direct launch "$limit" 2 python3 "$root/examples/$1"
}

cupy_sends_a_subarray() {
    python_example cupy_faces.py
}

torch_sends_expandable_segments() {
    PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python_example torch_tensors.py
}

fortran_sends_a_subarray() {
    goes_direct launch "$limit" 2 "$programs/examples/faces"
}

fortran_takes_sections_and_grids() {
    prints '^right' launch "$limit" 2 "$programs/test/f08" "$scratch/sections"
}

stock=$root/build/clients/mpich

# Like a conda package, the program names its MPICH in an RPATH, which LD_LIBRARY_PATH cannot override.
a_program_built_for_stock_mpich_goes_direct() {
    cc -c "$programs/examples/halo_kernel_fatbin.c" -o "$scratch/kernel.o" &&
        c++ -std=c++20 -I"$root" -I"$stock/include" -I"$(dirname -- "$(type -P nvcc)")/../include" \
            "$root/examples/halo.cpp" "$scratch/kernel.o" "$programs/test/sim/.libs/libcuda.so.1" \
            -L"$stock/lib" -lmpi -Wl,--disable-new-dtags,-rpath,"$stock/lib" -o "$scratch/halo" &&
        prints "libmpi.so.12 => $stock/" ldd "$scratch/halo" &&
        goes_direct launch "$limit" 2 -genv LD_PRELOAD "$prefix/lib/libmpi.so.12" "$scratch/halo"
}

# osu PROGRAM ARGUMENT...
# MVAPICH's build has MPICH's interface, under another name.
osu() {
    local output status=0
    output=$(goes_direct launch "$limit" 2 env LD_PRELOAD="$prefix/lib/libmpi.so.12" \
        LD_LIBRARY_PATH="$scratch/osu:$LD_LIBRARY_PATH" "$OSU_DIR/$1" "${@:2}") || status=$?
    printf '%s\n' "$output"
    [[ $status == 0 && $output != *Fail* ]]
}

osu_latency_and_bandwidth() {
    local program
    for program in pt2pt/osu_latency pt2pt/osu_bw; do
        osu $program -i 20 -x 2 -c D D && osu $program -i 20 -x 2 -m 16:4194304 -D vect:16:8 D D || return
    done
}

osu_allreduce() {
    prints '^1048576 .*Pass' osu collective/osu_allreduce -i 20 -x 2 -d cuda -c
}

for name in cupy_sends_a_subarray torch_sends_expandable_segments; do
    if [[ $driver == gpu ]] && has_modules mpi4py "${name%%_*}"; then
        check $name
    else
        echo "SKIP $name: needs a GPU, mpi4py and ${name%%_*}"
    fi
done
if [[ -x $programs/examples/faces ]]; then
    check fortran_sends_a_subarray
    check fortran_takes_sections_and_grids
else
    echo "SKIP fortran: needs an MPICH with Fortran"
fi
if [[ -d $stock && -e $prefix/lib/libmpi.so.12 ]] && command -v nvcc >/dev/null; then
    check a_program_built_for_stock_mpich_goes_direct
else
    echo "SKIP a_program_built_for_stock_mpich_goes_direct: needs scripts/get-clients, libmpi.so.12 and nvcc"
fi
if [[ $driver == gpu && -d ${OSU_DIR-} ]]; then
    mkdir "$scratch/osu"
    ln -s "$prefix/lib/libmpi.so.12" "$scratch/osu/libmpi.so.0"
    check osu_latency_and_bandwidth
    check osu_allreduce
else
    echo "SKIP osu: needs a GPU, and OSU_DIR to name the folder that holds OSU's pt2pt and collective"
fi
