// MPI's type constructors as layouts. Extents come from the caller, who has them from MPI.
#pragma once

#include <cstdint>
#include <span>

#include "layout/layout.hpp"

namespace ucxvmm::layout {

struct Element {
    Layout layout;
    std::int64_t extent = 0;
};

using Numbers = std::span<const std::int64_t>;

enum class Order { c, fortran };

// `count` consecutive elements.
Layout contiguous(std::int64_t count, const Element& element);

Layout hvector(std::int64_t count, std::int64_t length, std::int64_t stride,
               const Element& element);

// Displacements count in `unit` bytes: 1, or the element's extent.
Layout indexed_block(std::int64_t length, Numbers displacements, std::int64_t unit,
                     const Element& element);
Layout indexed(Numbers lengths, Numbers displacements, std::int64_t unit, const Element& element);

Layout structure(Numbers lengths, Numbers displacements, std::span<const Element> elements);

Layout subarray(Numbers sizes, Numbers subsizes, Numbers starts, Order order,
                const Element& element);

enum class Distribution { none, block, cyclic };

struct DistributedAxis {
    std::int64_t size = 0;
    Distribution distribution = Distribution::none;
    std::int64_t block = 0;  // 0 for the distribution's default
    std::int64_t processes = 1;
};

Layout darray(std::int64_t rank, std::span<const DistributedAxis> axes, Order order,
              const Element& element);

}  // namespace ucxvmm::layout
