# MPICH with ch4:ucxvmm. It has the name mpich, so that it satisfies the packages that depend on
# conda-forge's. The script "build" beside this file sets the variables.
package:
  name: mpich
  version: ${{ env.get("MPICH_VERSION") }}

source:
  - path: ${{ env.get("UCXVMM_TARBALL") }}
    target_directory: ucxvmm
  - path: ${{ env.get("MPICH_TARBALL") }}
    target_directory: mpich

build:
  string: ucxvmm_${{ env.get("UCXVMM_VERSION") }}_h${{ hash }}
  script: install.sh
  dynamic_linking:
    missing_dso_allowlist:
      - libcuda.so.1

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ compiler("fortran") }}
    - ${{ compiler("cuda") }}
    - ${{ stdlib("c") }}
    - autoconf
    - automake
    - make
    - perl
    - python
  host:
    - cuda-cudart-dev
    - cuda-driver-dev
    - cuda-nvtx-dev
    - cuda-version ${{ cuda_compiler_version }}.*
    - libhwloc
    - nlohmann_json
    - rdma-core
    - ucx
  run:
    - mpi 1.0.* mpich
  # Only the driver is needed at run time, and only for GPU memory.
  ignore_run_exports:
    by_name:
      - cuda-cudart
      - cuda-nvtx
      - cuda-version
  run_exports:
    - ${{ pin_subpackage("mpich", upper_bound="x") }}

tests:
  - package_contents:
      bin: [mpicc, mpicxx, mpiexec, mpifort, ucxvmm-check, ucxvmm-info]
      files: [lib/libmpi.so.12]
  - requirements:
      run: [mpi4py]
    script:
      - ucxvmm-check --help
      - python -m mpi4py --mpi-lib-version | grep ch4:ucxvmm
      - timeout 120 mpiexec -n 2 python -m mpi4py.bench ringtest

about:
  summary: MPICH with the transport ucxvmm, which sends derived datatypes from GPU memory
  license_file: mpich/COPYRIGHT
