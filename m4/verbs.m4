AC_DEFUN([UCXVMM_VERBS], [
    AC_ARG_WITH([verbs], [AS_HELP_STRING([--with-verbs=DIR], [libibverbs, from rdma-core])])
    AC_MSG_CHECKING([for libibverbs from rdma-core 34 or later])
    UCXVMM_DEPENDENCY([VERBS], [$with_verbs], [-libverbs], [[
        #include <infiniband/verbs.h>
    ]], [[ibv_reg_dmabuf_mr(nullptr, 0, 0, 0, 0, 0);]],
    [AC_MSG_ERROR([libibverbs from rdma-core 34 or later was not found. Install the package libibverbs-dev, or name it by --with-verbs=DIR.])])
])
