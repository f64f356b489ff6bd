#pragma once

#include <optional>

#include "layout/layout.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::api {

// The layout of a whole buffer, with addresses for offsets.
layout::Layout layout_of(const ucxvmm_buffer& buffer);

// The addresses of a buffer without gaps, found without building a layout.
std::optional<layout::Range> adjacent_bytes(const ucxvmm_buffer& buffer);

void forget_all_types();

}  // namespace ucxvmm::api
