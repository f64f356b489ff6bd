AC_DEFUN([UCXVMM_UCX], [
    AC_ARG_WITH([ucx], [AS_HELP_STRING([--with-ucx=DIR], [UCX, with or without its CUDA support])])
    AC_MSG_CHECKING([for UCX 1.13 or later])
    UCXVMM_DEPENDENCY([UCX], [$with_ucx], [-lucp -luct -lucs -lucm], [[
        #include <ucp/api/ucp.h>
        static_assert(UCP_API_VERSION >= UCP_VERSION(1, 13));
    ]], [[ucp_get_version_string();]],
    [AC_MSG_ERROR([UCX 1.13 or later was not found. Install the package libucx-dev, or build it from https://openucx.org and name it by --with-ucx=DIR.])])
])
