AC_DEFUN([UCXVMM_CXX20], [
    CXX="$CXX -std=c++20"
    AC_MSG_CHECKING([whether $CXX has C++20])
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
        #include <atomic>
        #include <span>
    ]], [[int word = 0; return std::atomic_ref(std::span(&word, 1).front()).load();]])],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_ERROR([a C++20 compiler is needed. Install g++ 11 or later, or name one by CXX=.])])
])
