#include "layout/layout.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.hpp"

namespace ucxvmm::layout {
namespace {

std::int64_t bounded(bool overflowed, std::int64_t value) {
    if (overflowed || value > kLimit || value < -kLimit) {
        throw Error(Code::type, "the datatype's size or span exceeds 2^60 bytes");
    }
    return value;
}

void require(bool condition) {
    if (!condition) {
        throw Error(Code::type, "inconsistent layout");
    }
}

void mix(std::uint64_t& hash, std::uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 29U;
}

void include(Node& node, std::int64_t offset, Range span, int word, std::uint64_t hash) {
    node.span = hull(node.span, {checked_sum(offset, span.begin), checked_sum(offset, span.end)});
    node.word = std::min({node.word, word, word_of(offset)});
    mix(node.hash, static_cast<std::uint64_t>(offset));
    mix(node.hash, hash);
}

void include(Node& node, std::int64_t offset, const Node& part) {
    include(node, offset, part.span, part.word, part.hash);
    node.depth = std::max(node.depth, part.depth + 1);
}

std::shared_ptr<Node> begin(Shape shape, std::int64_t count) {
    static std::atomic<std::uint64_t> last_id;
    require(count > 0);
    auto node = std::make_shared<Node>();
    node->shape = shape;
    node->count = count;
    node->word = kWidestWord;
    node->hash = static_cast<std::uint64_t>(shape);
    mix(node->hash, static_cast<std::uint64_t>(count));
    node->id = ++last_id;
    return node;
}

NodePtr finish(std::shared_ptr<Node> node) {
    if (node->depth > kMaxDepth) {
        throw Error(Code::type, "the datatype has over ", kMaxDepth, " levels of gaps");
    }
    return node;
}

bool same_or_both_null(const NodePtr& a, const NodePtr& b) {
    return a == b || (a && b && same_shape(*a, *b));
}

}  // namespace

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    const bool overflowed = __builtin_add_overflow(a, b, &result);
    return bounded(overflowed, result);
}

std::int64_t checked_difference(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    const bool overflowed = __builtin_sub_overflow(a, b, &result);
    return bounded(overflowed, result);
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    const bool overflowed = __builtin_mul_overflow(a, b, &result);
    return bounded(overflowed, result);
}

int word_of(std::int64_t value) {
    const auto bits = static_cast<std::uint64_t>(value) | std::uint64_t{kWidestWord};
    return static_cast<int>(bits & (~bits + 1));
}

Range intersection(Range a, Range b) {
    return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

Range hull(Range a, Range b) {
    if (a.empty() || b.empty()) {
        return a.empty() ? b : a;
    }
    return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

std::int64_t Node::index_at(std::int64_t position) const {
    if (shape == Shape::list) {
        return std::upper_bound(starts.begin(), starts.end(), position) - starts.begin() - 1;
    }
    return position / child->size;
}

Range Layout::span() const {
    return node ? Range{origin + node->span.begin, origin + node->span.end} : Range{};
}

Layout Layout::shifted(std::int64_t by) const {
    return {checked_sum(origin, by), node};
}

bool same_shape(const Node& a, const Node& b) {
    return &a == &b || (a.hash == b.hash && a.shape == b.shape && a.size == b.size &&
                        a.count == b.count && a.stride == b.stride && a.offsets == b.offsets &&
                        a.starts == b.starts && same_or_both_null(a.child, b.child) &&
                        std::equal(a.entries.begin(), a.entries.end(), b.entries.begin(),
                                   b.entries.end(), same_or_both_null));
}

NodePtr make_block(std::int64_t size) {
    require(size > 0);
    auto node = begin(Shape::block, 1);
    node->size = size;
    include(*node, 0, {0, size}, word_of(size), static_cast<std::uint64_t>(size));
    return node;
}

NodePtr make_stride(std::int64_t count, std::int64_t stride, NodePtr child) {
    require(child != nullptr);
    auto node = begin(Shape::stride, count);
    node->stride = checked_sum(stride, 0);
    node->size = checked_product(count, child->size);
    node->word = word_of(stride);
    include(*node, 0, *child);
    include(*node, checked_product(count - 1, stride), *child);
    node->child = std::move(child);
    return finish(std::move(node));
}

NodePtr make_table(std::vector<std::int64_t> offsets, NodePtr child) {
    auto node = begin(Shape::table, std::ssize(offsets));
    require(child != nullptr && offsets.front() == 0);
    node->size = checked_product(node->count, child->size);
    for (const std::int64_t offset : offsets) {
        include(*node, offset, *child);
    }
    node->offsets = std::move(offsets);
    node->child = std::move(child);
    return finish(std::move(node));
}

NodePtr make_list(std::vector<std::int64_t> offsets, std::vector<std::int64_t> starts,
                  std::vector<NodePtr> entries) {
    auto node = begin(Shape::list, std::ssize(offsets));
    require(starts.size() == offsets.size() + 1 && starts.front() == 0 && offsets.front() == 0 &&
            (entries.empty() || entries.size() == offsets.size()));
    for (std::size_t i = 0; i < offsets.size(); ++i) {
        const std::int64_t size = checked_difference(starts[i + 1], starts[i]);
        require(size > 0);
        if (!entries.empty() && entries[i]) {
            require(entries[i]->size == size);
            include(*node, offsets[i], *entries[i]);
        } else {
            include(*node, offsets[i], {0, size}, word_of(size), static_cast<std::uint64_t>(size));
        }
    }
    node->size = checked_sum(starts.back(), 0);
    node->offsets = std::move(offsets);
    node->starts = std::move(starts);
    node->entries = std::move(entries);
    return finish(std::move(node));
}

}  // namespace ucxvmm::layout
