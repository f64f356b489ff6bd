#include "layout/constructors.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "layout/canonical.hpp"

namespace ucxvmm::layout {
namespace {

// The axis that is `step` places from the one that varies fastest.
std::size_t axis_at(std::size_t step, std::size_t axes, Order order) {
    return order == Order::fortran ? step : axes - 1 - step;
}

std::int64_t block_of(const DistributedAxis& axis) {
    if (axis.distribution == Distribution::none) {
        return axis.size;
    }
    if (axis.block > 0) {
        return axis.block;
    }
    return axis.distribution == Distribution::cyclic
               ? 1
               : (axis.size + axis.processes - 1) / axis.processes;
}

// Every distribution is cyclic for some block size: whole blocks, then perhaps a short one.
Layout share_of(const DistributedAxis& axis, std::int64_t coordinate, const Element& row) {
    const std::int64_t block = std::min(block_of(axis), axis.size);
    const std::int64_t first =
        axis.distribution == Distribution::none ? 0 : checked_product(coordinate, block);
    if (first >= axis.size) {
        return {};
    }
    const std::int64_t period = checked_product(block, axis.processes);
    const std::int64_t whole = (axis.size - first + period - block) / period;
    const std::int64_t rest = first + whole * period;
    const auto from = [&](std::int64_t index, const Layout& part) {
        return part.shifted(checked_product(index, row.extent));
    };
    return sequence({from(first, hvector(whole, block, checked_product(period, row.extent), row)),
                     from(rest, contiguous(std::max<std::int64_t>(axis.size - rest, 0), row))});
}

}  // namespace

Layout contiguous(std::int64_t count, const Element& element) {
    return repeat(count, element.extent, element.layout);
}

Layout hvector(std::int64_t count, std::int64_t length, std::int64_t stride,
               const Element& element) {
    return repeat(count, stride, contiguous(length, element));
}

Layout indexed_block(std::int64_t length, Numbers displacements, std::int64_t unit,
                     const Element& element) {
    std::vector<std::int64_t> offsets;
    offsets.reserve(displacements.size());
    for (const std::int64_t displacement : displacements) {
        offsets.push_back(checked_product(displacement, unit));
    }
    return repeat_at(std::move(offsets), contiguous(length, element));
}

Layout indexed(Numbers lengths, Numbers displacements, std::int64_t unit, const Element& element) {
    if (element.layout.contiguous() && element.layout.size() == element.extent) {
        std::vector<std::int64_t> offsets;
        std::vector<std::int64_t> sizes;
        offsets.reserve(lengths.size());
        sizes.reserve(lengths.size());
        for (std::size_t i = 0; i < lengths.size(); ++i) {
            if (lengths[i] != 0) {
                offsets.push_back(checked_product(displacements[i], unit));
                sizes.push_back(checked_product(lengths[i], element.extent));
            }
        }
        return blocks_at(std::move(offsets), sizes).shifted(element.layout.origin);
    }
    std::unordered_map<std::int64_t, Layout> by_length;
    std::vector<Layout> parts;
    parts.reserve(lengths.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) {
        if (lengths[i] == 0) {
            continue;
        }
        const auto [known, added] = by_length.try_emplace(lengths[i]);
        if (added) {
            known->second = contiguous(lengths[i], element);
        }
        parts.push_back(known->second.shifted(checked_product(displacements[i], unit)));
    }
    return sequence(std::move(parts));
}

Layout structure(Numbers lengths, Numbers displacements, std::span<const Element> elements) {
    std::vector<Layout> parts;
    parts.reserve(lengths.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) {
        if (lengths[i] != 0) {
            parts.push_back(contiguous(lengths[i], elements[i]).shifted(displacements[i]));
        }
    }
    return sequence(std::move(parts));
}

Layout subarray(Numbers sizes, Numbers subsizes, Numbers starts, Order order,
                const Element& element) {
    Element row = element;
    for (std::size_t step = 0; step < sizes.size(); ++step) {
        const std::size_t axis = axis_at(step, sizes.size(), order);
        row = {contiguous(subsizes[axis], row).shifted(checked_product(starts[axis], row.extent)),
               checked_product(sizes[axis], row.extent)};
    }
    return row.layout;
}

Layout darray(std::int64_t rank, std::span<const DistributedAxis> axes, Order order,
              const Element& element) {
    // Ranks fill the process grid in C order, whatever the order of the array.
    std::vector<std::int64_t> coordinates(axes.size());
    for (std::size_t axis = axes.size(); axis-- > 0;) {
        if (axes[axis].processes < 1) {
            throw Error(Code::type, "a darray needs at least one process on each axis");
        }
        coordinates[axis] = rank % axes[axis].processes;
        rank /= axes[axis].processes;
    }
    Element row = element;
    for (std::size_t step = 0; step < axes.size(); ++step) {
        const std::size_t axis = axis_at(step, axes.size(), order);
        row = {share_of(axes[axis], coordinates[axis], row),
               checked_product(axes[axis].size, row.extent)};
    }
    return row.layout;
}

}  // namespace ucxvmm::layout
