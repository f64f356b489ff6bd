#pragma once

#include <algorithm>
#include <cstdint>

#include "layout/layout.hpp"

namespace ucxvmm::layout {
namespace detail {

// `range` is within the node, whose first byte is at `origin` and at `position` in the stream.
template <class Visit>
void walk(const Node& node, std::int64_t origin, std::int64_t position, Range range, Visit& visit) {
    const bool equal_blocks = node.child && node.child->shape == Shape::block;
    std::int64_t index = node.index_at(range.begin);
    for (std::int64_t start = node.start(index); start < range.end; ++index) {
        const std::int64_t end = equal_blocks ? start + node.child->size : node.start(index + 1);
        const Range part{std::max(range.begin, start) - start, std::min(range.end, end) - start};
        const std::int64_t at = origin + node.offset(index);
        const Node* entry = equal_blocks ? nullptr : node.entry(index).get();
        if (entry == nullptr || entry->shape == Shape::block) {
            visit(at + part.begin, position + start + part.begin, part.size());
        } else {
            walk(*entry, at, position + start, part, visit);
        }
        start = end;
    }
}

}  // namespace detail

// Calls visit(offset, position, size) for each run of adjacent bytes in part of the stream.
template <class Visit>
void for_each_block(const Layout& layout, Range range, Visit visit) {
    if (range.empty()) {
        return;
    }
    if (layout.contiguous()) {
        visit(layout.origin + range.begin, range.begin, range.size());
    } else {
        detail::walk(*layout.node, layout.origin, 0, range, visit);
    }
}

}  // namespace ucxvmm::layout
