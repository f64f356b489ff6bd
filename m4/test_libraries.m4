dnl The library builds without these. Only "make check" asks for them.
AC_DEFUN([UCXVMM_TEST_LIBRARIES], [
    AC_MSG_CHECKING([for GoogleTest and RapidCheck])
    UCXVMM_DEPENDENCY([GTEST], [yes], [-lgtest -lrapidcheck -pthread], [[
        #include <gtest/gtest.h>
        #include <rapidcheck.h>
    ]], [[testing::InitGoogleTest(); return rc::check([] {});]], [GTEST_LIBS=])
    AM_CONDITIONAL([HAVE_TEST_LIBRARIES], [test -n "$GTEST_LIBS"])
])
