#include "api/boundary.hpp"

#include <string>
#include <utility>

namespace ucxvmm::api {
namespace {

std::string& last_error() {
    thread_local std::string cause;
    return cause;
}

}  // namespace

ucxvmm_code fail(Status status) noexcept {
    last_error() = std::move(status.cause);
    return static_cast<ucxvmm_code>(status.code);
}

}  // namespace ucxvmm::api

const char* ucxvmm_last_error() {
    return ucxvmm::api::last_error().c_str();
}
