AC_DEFUN([UCXVMM_JSON], [
    AC_MSG_CHECKING([for nlohmann/json])
    UCXVMM_DEPENDENCY([JSON], [yes], [], [[#include <nlohmann/json.hpp>]], [[nlohmann::ordered_json();]],
    [AC_MSG_ERROR([nlohmann/json 3.9 or later was not found. Install the package nlohmann-json3-dev.])])
])
