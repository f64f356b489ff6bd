// Packing and unpacking with the CPU. The layouts' origins are addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "layout/layout.hpp"

namespace ucxvmm::layout {

// Both leave alone the bytes whose addresses lie in `skipped`, which is sorted and disjoint.
void pack(const Layout& from, Range range, std::byte* packed, std::span<const Range> skipped = {});
void unpack(const std::byte* packed, const Layout& to, Range range,
            std::span<const Range> skipped = {});

inline std::int64_t address_of(const void* pointer) {
    return reinterpret_cast<std::intptr_t>(pointer);
}

inline std::byte* pointer_to(std::int64_t address) {
    return reinterpret_cast<std::byte*>(address);
}

}  // namespace ucxvmm::layout
