// Where exceptions end and C begins.
#pragma once

#include "base/error.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::api {

static_assert(static_cast<int>(Code::internal) == UCXVMM_ERR_INTERNAL &&
              static_cast<int>(Code::truncated) == UCXVMM_ERR_TRUNCATED);

// Keeps the cause for ucxvmm_last_error().
ucxvmm_code fail(const Status& status) noexcept;

template <class Function>
ucxvmm_code guarded(Function&& function) noexcept {
    try {
        function();
        return UCXVMM_OK;
    } catch (...) {
        return fail(current_failure());
    }
}

// For calls that fail only for lack of memory, or by a fault of our own.
template <class Function>
auto or_end(Function&& function) noexcept {
    try {
        return function();
    } catch (...) {
        end_process(current_failure().cause.c_str());
    }
}

}  // namespace ucxvmm::api
