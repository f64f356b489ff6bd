dnl UCXVMM_DEPENDENCY(VARIABLE, DIR, LIBRARIES, PROLOGUE, BODY, IF-IT-FAILS)
dnl Sets VARIABLE_CPPFLAGS and VARIABLE_LIBS for an installation in DIR, or in the compiler's own
dnl paths if DIR is empty or "yes", and links the given program with them.
AC_DEFUN([UCXVMM_DEPENDENCY], [
    $1_CPPFLAGS=
    ucxvmm_search=
    ucxvmm_rpath=
    AS_CASE([$2], [""|yes|/usr], [], [
        ucxvmm_libdir=$2/lib
        AS_IF([test -d "$2/lib64"], [ucxvmm_libdir=$2/lib64])
        $1_CPPFLAGS="-isystem $2/include"
        ucxvmm_search="-L$ucxvmm_libdir"
        ucxvmm_rpath="-Wl,-rpath,$ucxvmm_libdir"
    ])
    $1_LIBS="$ucxvmm_search $ucxvmm_rpath $3"
    AC_SUBST([$1_CPPFLAGS])
    AC_SUBST([$1_LIBS])

    ucxvmm_saved_cppflags=$CPPFLAGS
    ucxvmm_saved_libs=$LIBS
    CPPFLAGS="$$1_CPPFLAGS $CPPFLAGS"
    LIBS="$$1_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([$4], [$5])], [ucxvmm_found=yes], [ucxvmm_found=no])
    CPPFLAGS=$ucxvmm_saved_cppflags
    LIBS=$ucxvmm_saved_libs
    AC_MSG_RESULT([$ucxvmm_found])
    AS_IF([test $ucxvmm_found = no], [$6])
])
