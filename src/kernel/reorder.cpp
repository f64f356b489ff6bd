#include "kernel/reorder.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "layout/canonical.hpp"

namespace ucxvmm::kernel {
namespace {

using layout::kWidestWord;
using layout::Node;
using layout::Shape;

// Blocks this long use whole cache lines in any order.
constexpr std::int64_t kLongRun = 128;
// Below this a copy takes as long as its launch, whatever the order.
constexpr std::int64_t kWorthwhile = 65536;
// In shorter runs the bytes at the ends cost more than aligning the rest saves. The bound grows
// with the alignment that the target has, since its words then take fewer stores.
constexpr std::int64_t kWorthTrimming = 512;
// A warp writes 4 rows of 8 and a block of threads reads 8 rows of 32.
constexpr std::int64_t kTileAlongWrites = 8;
constexpr std::int64_t kTileAlongReads = kThreads / kTileAlongWrites;

struct Axis {
    std::int64_t count;
    std::int64_t from;
    std::int64_t to;
};

// Runs that are adjacent at both ends, on one grid that both ends share.
struct Grid {
    std::int64_t from;
    std::int64_t to;
    std::int64_t run;
    std::vector<Axis> axes;  // fastest first
};

// Whether each stride is longer than those within it, as in any subarray.
bool ascends(const Node& node) {
    return node.shape != Shape::stride || node.child->shape != Shape::stride ||
           (std::abs(node.stride) > std::abs(node.child->stride) && ascends(*node.child));
}

// Adds the sizes at which the layout's strides take a step. False if it is not all strides.
bool add_periods(const Node* node, std::vector<std::int64_t>& periods) {
    for (; node->shape == Shape::stride; node = node->child.get()) {
        periods.push_back(node->child->size);
    }
    return node->shape == Shape::block;
}

std::int64_t offset_at(const End& end, std::int64_t position) {
    std::int64_t offset = 0;
    for (const Node* node = end.layout.node.get(); node->shape == Shape::stride;
         node = node->child.get()) {
        offset += position / node->child->size * node->stride;
        position %= node->child->size;
    }
    return offset + position;
}

// The periods of both ends, if each divides the next.
std::vector<std::int64_t> shared_periods(const Copy& copy) {
    std::vector<std::int64_t> periods;
    if (!add_periods(copy.from.layout.node.get(), periods) ||
        !add_periods(copy.to.layout.node.get(), periods)) {
        return {};
    }
    std::sort(periods.begin(), periods.end());
    periods.erase(std::unique(periods.begin(), periods.end()), periods.end());
    const auto misfit = std::adjacent_find(
        periods.begin(), periods.end(), [](std::int64_t a, std::int64_t b) { return b % a != 0; });
    return misfit == periods.end() ? periods : std::vector<std::int64_t>{};
}

// The copy starts and ends on the longest period.
Grid grid_of(const Copy& copy, const std::vector<std::int64_t>& periods) {
    Grid grid{copy.from.layout.origin + offset_at(copy.from, copy.from.position),
              copy.to.layout.origin + offset_at(copy.to, copy.to.position),
              periods.front(),
              {}};
    for (std::size_t i = 0; i < periods.size(); ++i) {
        const std::int64_t next = i + 1 < periods.size() ? periods[i + 1] : copy.bytes;
        if (next > periods[i]) {
            grid.axes.push_back({next / periods[i], offset_at(copy.from, periods[i]),
                                 offset_at(copy.to, periods[i])});
        }
    }
    return grid;
}

bool writes_closer(const Axis& a, const Axis& b) {
    return std::abs(a.to) < std::abs(b.to);
}

std::size_t closest_reads(const Grid& grid) {
    const auto closest = std::min_element(
        grid.axes.begin(), grid.axes.end(),
        [](const Axis& a, const Axis& b) { return std::abs(a.from) < std::abs(b.from); });
    return static_cast<std::size_t>(closest - grid.axes.begin());
}

void follow_writes(Grid& grid) {
    std::stable_sort(grid.axes.begin(), grid.axes.end(), writes_closer);
    while (!grid.axes.empty() && grid.axes[0].from == grid.run && grid.axes[0].to == grid.run) {
        grid.run *= grid.axes[0].count;
        grid.axes.erase(grid.axes.begin());
    }
}

// Cuts an axis into whole tiles and what is left over. In both, the axis itself spans one tile.
std::vector<Grid> cut(const Grid& grid, std::size_t index, std::int64_t tile) {
    const Axis axis = grid.axes[index];
    const std::int64_t tiles = axis.count / tile;
    std::vector<Grid> parts;
    if (tiles > 0) {
        Grid& whole = parts.emplace_back(grid);
        whole.axes[index].count = tile;
        whole.axes.insert(whole.axes.begin() + 2, {tiles, axis.from * tile, axis.to * tile});
    }
    if (axis.count % tile != 0) {
        Grid& rest = parts.emplace_back(grid);
        rest.axes[index].count = axis.count % tile;
        rest.from += tiles * tile * axis.from;
        rest.to += tiles * tile * axis.to;
    }
    return parts;
}

std::vector<Grid> tiled(Grid grid) {
    const std::size_t reads = closest_reads(grid);
    if (grid.run >= kLongRun || reads == 0 || grid.axes.size() + 2 > kAxes) {
        return {grid};
    }
    std::swap(grid.axes[1], grid.axes[reads]);
    std::vector<Grid> tiles;
    for (const Grid& strip : cut(grid, 1, kTileAlongReads)) {
        const std::vector<Grid> parts = cut(strip, 0, kTileAlongWrites);
        tiles.insert(tiles.end(), parts.begin(), parts.end());
    }
    return tiles;
}

Copy copy_of(const Grid& grid, const Copy& original) {
    layout::Layout from = layout::bytes_at(grid.from, grid.run);
    layout::Layout to = layout::bytes_at(grid.to, grid.run);
    for (const Axis& axis : grid.axes) {
        from = layout::repeat(axis.count, axis.from, from);
        to = layout::repeat(axis.count, axis.to, to);
    }
    return {{from, 0, original.from.window}, {to, 0, original.to.window}, from.size()};
}

// How far into the copy both ends first stand at the start of a period.
std::optional<std::int64_t> lead_in(const Copy& copy, std::int64_t period) {
    const auto until_start = [&](const End& end) {
        return (period - end.position % period) % period;
    };
    if (copy.from.layout.contiguous()) {
        return until_start(copy.to);
    }
    if (copy.to.layout.contiguous() || until_start(copy.from) == until_start(copy.to)) {
        return until_start(copy.from);
    }
    return std::nullopt;
}

bool may_transpose(const Copy& copy) {
    return copy.bytes >= kWorthwhile &&
           !(ascends(*copy.from.layout.node) && ascends(*copy.to.layout.node));
}

std::vector<Grid> untransposed(Grid grid) {
    if (std::is_sorted(grid.axes.begin(), grid.axes.end(), writes_closer) &&
        closest_reads(grid) == 0) {
        return {};
    }
    follow_writes(grid);
    return tiled(grid);
}

// Whether the target has gaps, and only its origin keeps the copy from words of 8 bytes or more.
bool misaligns_writes(const Copy& copy) {
    const layout::Layout& from = copy.from.layout;
    const layout::Layout& to = copy.to.layout;
    return copy.bytes >= kWorthSplitting && !to.contiguous() && layout::word_of(to.origin) < 8 &&
           to.node->word == kWidestWord && (from.contiguous() || from.node->word == kWidestWord);
}

// A misaligned word takes up to seven stores, each to part of a sector. So the ends of every run go
// by themselves, and the words between them are aligned.
std::vector<Grid> with_aligned_writes(const Grid& grid) {
    const auto part = [&](std::int64_t skip, std::int64_t run) {
        return Grid{grid.from + skip, grid.to + skip, run, grid.axes};
    };
    const std::int64_t head = -grid.to & (kWidestWord - 1);
    const std::int64_t body = grid.run - kWidestWord;
    return {part(0, head), part(head, body), part(head + body, kWidestWord - head)};
}

}  // namespace

std::vector<Copy> reorder(const Copy& copy) {
    const bool transposes = may_transpose(copy);
    const bool misaligned = misaligns_writes(copy);
    if (!transposes && !misaligned) {
        return {};
    }
    const auto periods = shared_periods(copy);
    if (periods.empty() || periods.size() > kAxes) {
        return {};
    }
    const auto head = lead_in(copy, periods.back());
    if (!head || copy.bytes - *head < periods.back()) {
        return {};
    }
    const std::int64_t body = (copy.bytes - *head) / periods.back() * periods.back();
    const Grid grid = grid_of(copy.part(*head, body), periods);
    std::vector<Grid> parts;
    if (transposes && periods.size() > 1 && grid.run < kLongRun) {
        parts = untransposed(grid);
    } else if (misaligned && grid.run >= kWorthTrimming * layout::word_of(grid.to)) {
        parts = with_aligned_writes(grid);
    }
    if (parts.empty()) {
        return {};
    }
    std::vector<Copy> copies;
    copies.reserve(parts.size() + 2);
    for (const Grid& part : parts) {
        copies.push_back(copy_of(part, copy));
    }
    copies.push_back(copy.part(0, *head));
    copies.push_back(copy.part(*head + body, copy.bytes - *head - body));
    std::erase_if(copies, [](const Copy& one) { return one.bytes == 0; });
    return copies;
}

}  // namespace ucxvmm::kernel
