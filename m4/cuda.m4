AC_DEFUN([UCXVMM_CUDA], [
    AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR],
        [the CUDA toolkit @<:@default: that of nvcc on PATH, in $CUDA_HOME or in /usr/local/cuda@:>@])])
    AC_ARG_VAR([NVCCFLAGS], [extra flags for nvcc])

    ucxvmm_advice="Install the CUDA toolkit, 12.0 or later, from https://developer.nvidia.com/cuda-downloads, or name it by --with-cuda=DIR."
    AS_CASE([$with_cuda],
        [""|yes], [ucxvmm_path="$PATH${CUDA_HOME:+:$CUDA_HOME/bin}:/usr/local/cuda/bin"],
        [no], [AC_MSG_ERROR([CUDA is required to build, though no GPU is. $ucxvmm_advice])],
        [ucxvmm_path=$with_cuda/bin])
    AC_PATH_PROG([NVCC], [nvcc], [], [$ucxvmm_path])
    AS_IF([test -z "$NVCC"], [AC_MSG_ERROR([CUDA's nvcc was not found. $ucxvmm_advice])])
    ucxvmm_bindir=`dirname "$NVCC"`
    cuda_dir=`dirname "$ucxvmm_bindir"`
    AC_PATH_PROG([BIN2C], [bin2c], [], [$ucxvmm_bindir:$PATH])
    AS_IF([test -z "$BIN2C"], [AC_MSG_ERROR([CUDA's bin2c was not found. $ucxvmm_advice])])

    AC_MSG_CHECKING([for CUDA 12 or later])
    UCXVMM_DEPENDENCY([CUDA], [$cuda_dir], [], [[
        #include <cuda.h>
        static_assert(CUDA_VERSION >= 12000);
    ]], [], [AC_MSG_ERROR([CUDA in $cuda_dir is too old or has no cuda.h. $ucxvmm_advice])])

    dnl Only the example, the benchmarks and the tests link the driver. The stub will do for that.
    AC_SUBST([CUDART_LIBS], ["-L$cuda_dir/lib64 -lcudart_static -ldl -lrt -lpthread"])
    CUDA_LIBS="-L$cuda_dir/lib64/stubs -L$cuda_dir/lib/stubs -lcuda"

    AC_MSG_CHECKING([for the GPUs that nvcc can target])
    ucxvmm_known=`"$NVCC" --list-gpu-code | tr '\n' ' '`
    NVCC_TARGETS=
    ucxvmm_newest=
    for ucxvmm_gpu in 70 75 80 90 100 110 120; do
        AS_CASE([" $ucxvmm_known"], [*" sm_$ucxvmm_gpu "*], [
            NVCC_TARGETS="$NVCC_TARGETS -gencode=arch=compute_$ucxvmm_gpu,code=sm_$ucxvmm_gpu"
            ucxvmm_newest=$ucxvmm_gpu
        ])
    done
    AS_IF([test -z "$ucxvmm_newest"], [AC_MSG_ERROR([$NVCC does not run. $ucxvmm_advice])])
    NVCC_TARGETS="$NVCC_TARGETS -gencode=arch=compute_$ucxvmm_newest,code=compute_$ucxvmm_newest"
    AC_MSG_RESULT([up to sm_$ucxvmm_newest, and PTX for later ones])
    AC_SUBST([NVCC_TARGETS])
])
