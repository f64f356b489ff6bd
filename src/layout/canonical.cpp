#include "layout/canonical.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace ucxvmm::layout {
namespace {

// The length of the evenly spaced runs that the offsets fall into, or 0 if they do not.
std::size_t run_length(const std::vector<std::int64_t>& offsets) {
    const std::int64_t step = offsets[1] - offsets[0];
    std::size_t length = 2;
    while (length < offsets.size() && offsets[length] - offsets[length - 1] == step) {
        ++length;
    }
    if (offsets.size() % length != 0) {
        return 0;
    }
    for (std::size_t i = length; i < offsets.size(); ++i) {
        if (i % length != 0 && offsets[i] - offsets[i - 1] != step) {
            return 0;
        }
    }
    return length;
}

Layout entry_of(const Layout& parent, std::int64_t index) {
    const Node& node = *parent.node;
    const std::int64_t origin = parent.origin + node.offset(index);
    if (const NodePtr& entry = node.entry(index)) {
        return {origin, entry};
    }
    return bytes_at(origin, node.start(index + 1) - node.start(index));
}

// Parts that all have one shape are copies of it.
std::optional<Layout> as_copies(const std::vector<Layout>& parts) {
    const Node& first = *parts.front().node;
    if (!std::all_of(parts.begin(), parts.end(),
                     [&](const Layout& part) { return same_shape(*part.node, first); })) {
        return std::nullopt;
    }
    std::vector<std::int64_t> offsets;
    offsets.reserve(parts.size());
    for (const Layout& part : parts) {
        offsets.push_back(part.origin);
    }
    return repeat_at(std::move(offsets), {0, parts.front().node});
}

// Parts that continue one stride are that stride.
std::optional<Layout> as_one_stride(const std::vector<Layout>& parts) {
    const Node& model =
        *std::max_element(parts.begin(), parts.end(), [](const Layout& a, const Layout& b) {
             return a.size() < b.size();
         })->node;
    if (model.shape != Shape::stride) {
        return std::nullopt;
    }
    std::int64_t count = 0;
    std::int64_t next = parts.front().origin;
    for (const Layout& part : parts) {
        const Node& node = *part.node;
        const bool single = same_shape(node, *model.child);
        if (part.origin != next ||
            !(single || (node.shape == Shape::stride && node.stride == model.stride &&
                         same_shape(*node.child, *model.child)))) {
            return std::nullopt;
        }
        const std::int64_t copies = single ? 1 : node.count;
        count = checked_sum(count, copies);
        next += copies * model.stride;
    }
    return repeat(count, model.stride, {parts.front().origin, model.child});
}

// Splices in short lists, so that structs of structs stay flat, and joins blocks that touch.
std::vector<Layout> flatten(const std::vector<Layout>& parts) {
    constexpr std::int64_t kShortList = 16;
    std::vector<Layout> flat;
    flat.reserve(parts.size());
    const auto append = [&](const Layout& part) {
        if (!flat.empty() && flat.back().contiguous() && part.contiguous() &&
            flat.back().span().end == part.origin) {
            flat.back() = bytes_at(flat.back().origin, flat.back().size() + part.size());
        } else {
            flat.push_back(part);
        }
    };
    for (const Layout& part : parts) {
        if (part.node->shape == Shape::list && part.node->count <= kShortList) {
            for (std::int64_t i = 0; i < part.node->count; ++i) {
                append(entry_of(part, i));
            }
        } else {
            append(part);
        }
    }
    return flat;
}

Layout as_list(const std::vector<Layout>& parts) {
    const std::int64_t origin = parts.front().origin;
    const bool plain = std::all_of(parts.begin(), parts.end(),
                                   [](const Layout& part) { return part.contiguous(); });
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> starts{0};
    std::vector<NodePtr> entries;
    for (const Layout& part : parts) {
        offsets.push_back(checked_difference(part.origin, origin));
        starts.push_back(checked_sum(starts.back(), part.size()));
        if (!plain) {
            entries.push_back(part.contiguous() ? nullptr : part.node);
        }
    }
    return {origin, make_list(std::move(offsets), std::move(starts), std::move(entries))};
}

// The entries from `first` up to `last`.
Layout entries_of(const Layout& parent, std::int64_t first, std::int64_t last) {
    const Node& node = *parent.node;
    if (first >= last) {
        return {};
    }
    if (node.shape == Shape::stride) {
        return repeat(last - first, node.stride, entry_of(parent, first));
    }
    if (node.shape == Shape::table) {
        return repeat_at({node.offsets.begin() + first, node.offsets.begin() + last},
                         {parent.origin, node.child});
    }
    std::vector<Layout> parts;
    for (std::int64_t i = first; i < last; ++i) {
        parts.push_back(entry_of(parent, i));
    }
    return sequence(std::move(parts));
}

}  // namespace

Layout bytes_at(std::int64_t origin, std::int64_t size) {
    return size == 0 ? Layout{} : Layout{checked_sum(origin, 0), make_block(size)};
}

Layout repeat(std::int64_t count, std::int64_t stride, const Layout& unit) {
    if (count == 0 || !unit.node) {
        return {};
    }
    if (count == 1) {
        return unit;
    }
    const Node& node = *unit.node;
    if (node.shape == Shape::block && stride == node.size) {
        return bytes_at(unit.origin, checked_product(count, stride));
    }
    if (node.shape == Shape::stride && stride == node.count * node.stride) {
        return {unit.origin,
                make_stride(checked_product(count, node.count), node.stride, node.child)};
    }
    return {unit.origin, make_stride(count, stride, unit.node)};
}

Layout repeat_at(std::vector<std::int64_t> offsets, const Layout& unit) {
    if (offsets.empty() || !unit.node) {
        return {};
    }
    const std::int64_t first = offsets.front();
    for (std::int64_t& offset : offsets) {
        offset = checked_difference(offset, first);
    }
    Layout result = unit.shifted(first);
    while (offsets.size() > 1) {
        const std::size_t length = run_length(offsets);
        if (length == 0) {
            return {result.origin, make_table(std::move(offsets), result.node)};
        }
        result = repeat(static_cast<std::int64_t>(length), offsets[1], result);
        const std::size_t runs = offsets.size() / length;
        for (std::size_t i = 0; i < runs; ++i) {
            offsets[i] = offsets[i * length];
        }
        offsets.resize(runs);
    }
    return result;
}

Layout blocks_at(std::vector<std::int64_t> offsets, const std::vector<std::int64_t>& sizes) {
    if (std::adjacent_find(sizes.begin(), sizes.end(), std::not_equal_to<>()) == sizes.end()) {
        return repeat_at(std::move(offsets), bytes_at(0, sizes.empty() ? 0 : sizes.front()));
    }
    const std::int64_t origin = offsets.front();
    std::vector<std::int64_t> starts{0};
    starts.reserve(sizes.size() + 1);
    std::size_t count = 0;
    std::int64_t end = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const std::int64_t offset = checked_difference(offsets[i], origin);
        if (i == 0 || offset != end) {
            offsets[count++] = offset;
            starts.push_back(starts.back());
        }
        starts.back() = checked_sum(starts.back(), sizes[i]);
        end = offset + sizes[i];
    }
    offsets.resize(count);
    const auto unlike =
        std::adjacent_find(starts.begin(), starts.end(),
                           [&](std::int64_t a, std::int64_t b) { return b - a != starts[1]; });
    return unlike == starts.end()
               ? repeat_at(std::move(offsets), bytes_at(origin, starts[1]))
               : Layout{origin, make_list(std::move(offsets), std::move(starts), {})};
}

Layout sequence(std::vector<Layout> parts) {
    std::erase_if(parts, [](const Layout& part) { return !part.node; });
    if (parts.empty()) {
        return {};
    }
    if (auto copies = as_copies(parts)) {
        return *copies;
    }
    parts = flatten(parts);
    if (auto copies = as_copies(parts)) {
        return *copies;
    }
    if (auto stride = as_one_stride(parts)) {
        return *stride;
    }
    return as_list(parts);
}

Layout slice(const Layout& whole, Range range) {
    range = intersection(range, {0, whole.size()});
    if (range.empty()) {
        return {};
    }
    if (range.size() == whole.size()) {
        return whole;
    }
    if (whole.contiguous()) {
        return bytes_at(whole.origin + range.begin, range.size());
    }
    const Node& node = *whole.node;
    const auto part_of = [&](std::int64_t index) {
        const std::int64_t start = node.start(index);
        return slice(entry_of(whole, index), {range.begin - start, range.end - start});
    };
    const std::int64_t first = node.index_at(range.begin);
    const std::int64_t last = node.index_at(range.end - 1);
    if (first == last) {
        return part_of(first);
    }
    return sequence({part_of(first), entries_of(whole, first + 1, last), part_of(last)});
}

}  // namespace ucxvmm::layout
