#include "api/boundary.hpp"

#include <array>

namespace ucxvmm::api {
namespace {

// Not a string: registering a destructor for the thread aborts if memory has run out.
thread_local std::array<char, 1024> last_error;

}  // namespace

ucxvmm_code fail(const Status& status) noexcept {
    last_error[status.cause.copy(last_error.data(), last_error.size() - 1)] = '\0';
    return static_cast<ucxvmm_code>(status.code);
}

}  // namespace ucxvmm::api

const char* ucxvmm_last_error() {
    return ucxvmm::api::last_error.data();
}
