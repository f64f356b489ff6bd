// A layout says where each byte of a packed stream lies in memory, in MPI's byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ucxvmm::layout {

// Part of a packed stream, or of the address space.
struct Range {
    std::int64_t begin = 0;
    std::int64_t end = 0;

    [[nodiscard]] std::int64_t size() const { return end - begin; }
    [[nodiscard]] bool empty() const { return end <= begin; }
    [[nodiscard]] bool contains(std::int64_t at) const { return begin <= at && at < end; }
    [[nodiscard]] bool covers(Range other) const {
        return begin <= other.begin && other.end <= end;
    }
    bool operator==(const Range&) const = default;
};

Range intersection(Range a, Range b);
Range hull(Range a, Range b);

enum class Shape : std::uint8_t {
    block,   // adjacent bytes
    stride,  // `count` copies of `child`, `stride` apart
    table,   // a copy of `child` at each of `offsets`
    list     // entries of different shapes at `offsets`
};

struct Node;
using NodePtr = std::shared_ptr<const Node>;

// Immutable, never empty, and placed so that its first packed byte is at offset 0.
struct Node {
    Shape shape = Shape::block;
    std::int64_t count = 1;  // of copies or entries
    std::int64_t stride = 0;
    NodePtr child;
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> starts;  // list: where each entry begins in the stream, then the size
    std::vector<NodePtr> entries;      // list: null for a plain block; empty if all are plain

    // The rest follows from the above.
    std::int64_t size = 0;
    Range span;
    int word = 1;  // the largest power of two, up to 16, that divides every length and offset
    int depth = 0;
    std::uint64_t hash = 0;
    std::uint64_t id = 0;  // never reused in this process

    // For any shape but a block. entry() is null for a plain entry of a list.
    [[nodiscard]] std::int64_t index_at(std::int64_t position) const;
    [[nodiscard]] std::int64_t start(std::int64_t index) const {
        return shape == Shape::list ? starts[static_cast<std::size_t>(index)] : index * child->size;
    }
    [[nodiscard]] std::int64_t offset(std::int64_t index) const {
        return shape == Shape::stride ? index * stride : offsets[static_cast<std::size_t>(index)];
    }
    [[nodiscard]] const NodePtr& entry(std::int64_t index) const {
        return entries.empty() ? child : entries[static_cast<std::size_t>(index)];
    }
};

inline constexpr int kWidestWord = 16;
inline constexpr int kMaxDepth = 256;
// Leaves room to add any two offsets, and an address, without a further check.
inline constexpr std::int64_t kLimit = std::int64_t{1} << 60;

// A node with the offset, or the address, of its first packed byte. Empty if there is no node.
struct Layout {
    std::int64_t origin = 0;
    NodePtr node;

    [[nodiscard]] std::int64_t size() const { return node ? node->size : 0; }
    [[nodiscard]] bool contiguous() const { return !node || node->shape == Shape::block; }
    [[nodiscard]] Range span() const;
    [[nodiscard]] Layout shifted(std::int64_t by) const;
};

bool same_shape(const Node& a, const Node& b);

// These make exactly the node asked for; canonical.hpp has the ones that simplify. They throw if
// sizes or offsets overflow or nesting is too deep.
NodePtr make_block(std::int64_t size);
NodePtr make_stride(std::int64_t count, std::int64_t stride, NodePtr child);
NodePtr make_table(std::vector<std::int64_t> offsets, NodePtr child);
NodePtr make_list(std::vector<std::int64_t> offsets, std::vector<std::int64_t> starts,
                  std::vector<NodePtr> entries);

std::int64_t checked_sum(std::int64_t a, std::int64_t b);
std::int64_t checked_difference(std::int64_t a, std::int64_t b);
std::int64_t checked_product(std::int64_t a, std::int64_t b);

// The largest power of two, up to kWidestWord, that divides the value.
int word_of(std::int64_t value);

}  // namespace ucxvmm::layout
