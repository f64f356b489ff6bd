// Builders that keep layouts canonical: what is regular becomes nested strides, however it was
// spelled. None of them changes the order of the bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "layout/layout.hpp"

namespace ucxvmm::layout {

Layout bytes_at(std::int64_t origin, std::int64_t size);

// `count` copies of `unit`, `stride` bytes apart.
Layout repeat(std::int64_t count, std::int64_t stride, const Layout& unit);

// A copy of `unit` at each offset.
Layout repeat_at(std::vector<std::int64_t> offsets, const Layout& unit);

// The same as a sequence of blocks of these sizes, but with no layout made for each.
Layout blocks_at(std::vector<std::int64_t> offsets, const std::vector<std::int64_t>& sizes);

// The parts, one after another.
Layout sequence(std::vector<Layout> parts);

// The layout of part of the packed stream.
Layout slice(const Layout& whole, Range range);

}  // namespace ucxvmm::layout
