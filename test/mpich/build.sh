# shellcheck shell=bash disable=SC2154
# Builds MPICH's test programs, and a stock MPICH to compare with. Sourced by test/mpich/run.

unpack_release() {
    rm -rf "$work/source"
    mkdir "$work/source"
    tar -xf "$tarball" -C "$work/source" --strip-components=1 --no-same-owner
}

# The tree for host memory is built without CUDA, so that it runs where there is no driver.
configure_tests() {
    local nvcc cuda
    local -a options=(--without-cuda)
    if [[ $mode != host ]]; then
        nvcc=$(PATH=$PATH${CUDA_HOME:+:$CUDA_HOME/bin}:/usr/local/cuda/bin type -P nvcc) ||
            fail "nvcc was not found. Install the CUDA toolkit, and put its bin on PATH."
        cuda=${nvcc%/*/*}
        options=(--with-cuda="$cuda" --enable-gpu-tests-only LDFLAGS="-Wl,-rpath,$cuda/lib64")
    fi
    rm -rf "$tree"
    mkdir "$tree"
    cd "$tree" || return
    ../source/test/mpi/configure --with-mpi="$prefix" "${options[@]}" --without-hip --without-ze \
        --disable-fortran --disable-cxx --enable-threads=multiple --enable-large-tests \
        --disable-dependency-tracking --disable-maintainer-mode
    make -j"$(nproc)" -C dtpools
    make -j"$(nproc)" -C util
}

# Leaves every line of the tests in $tree/lines.
prepare_tests() {
    [[ -f $tarball ]] || fail "$tarball is missing. Run ./quickstart build first."
    release=$(cksum <"$tarball")
    mkdir -p "$work"/{logs,stamps}
    step_once "Unpacking MPICH's tests" unpack "$release" "$work/source" unpack_release
    step_once "Configuring MPICH's tests" "configure-${tree##*/}" \
        "$release $(declare -f configure_tests | cksum)" "$tree/Makefile" configure_tests
    if [[ $mode == host ]]; then
        cp "$work"/source/test/mpi/coll/*.txt "$tree/coll" # lines name these without a folder
        gather_lines 'testlist testlist.dtp testlist.collalgo' pt2pt datatype coll rma comm part threads io topo
    else
        gather_lines testlist.gpu pt2pt coll rma
    fi >"$tree/lines"
}

# A program that does not compile is left missing, and its lines fail.
# Optimising would take minutes for single files, and the slow loops are in the libraries above.
make_programs() {
    local directory
    for directory in $(dirname -- "$@" | sort -u); do
        printf '%s\n' "$@" | sed -n "s,^$directory/\([^/]*\)$,\1,p" |
            xargs make -k -j"$(nproc)" -C "$tree/$directory" CFLAGS=-O0 || true
    done
}

# build_programs PROGRAM...
build_programs() {
    local program
    local -a missing=()
    for program; do
        [[ -x $tree/$program ]] || missing+=("$program")
    done
    ((${#missing[@]} == 0)) ||
        step "Building ${#missing[@]} of MPICH's test programs" "programs-${tree##*/}" make_programs "${missing[@]}"
}

# install_stock OPTION...
install_stock() {
    rm -rf "$work"/stock{,-objects}
    mkdir "$work/stock-objects"
    cd "$work/stock-objects" || return
    ../source/configure --prefix="$work/stock" --with-device=ch4:ucx "$@"
    make -j"$(nproc)"
    make install
    rm -rf "$work/stock-objects"
}

# Takes the options from our own MPICH, so that only the device differs. ch4:ucxvmm implies the last
# four; with CUDA, which configure may find by itself, stock would not start without a driver.
build_stock() {
    local -a options
    mapfile -t options < <("$prefix/bin/mpichversion" --configure | cut -d : -f 2- | xargs -n 1 |
        grep -vE '^--(prefix|with-device)=')
    options+=(--without-cuda --without-hip --without-ze --disable-static --with-datatype-engine=dataloop)
    step_once "Building stock ch4:ucx (about 6 minutes on two cores)" stock "$release ${options[*]}" \
        "$work/stock/bin/mpiexec" install_stock "${options[@]}"
}
