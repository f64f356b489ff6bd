#include "layout/wire.hpp"

#include <utility>
#include <vector>

namespace ucxvmm::layout {
namespace {

struct Step {
    std::int64_t count;
    std::int64_t stride;
};

enum class Core : std::uint8_t { block, known, attached };

// Writes children before parents, and a shared child once. Nodes are numbered from 1; 0 is none.
class TreeWriter {
  public:
    explicit TreeWriter(Writer& out) : out_(out) {}

    std::uint64_t write(const Node* node) {
        if (node == nullptr) {
            return 0;
        }
        if (const auto known = numbers_.find(node); known != numbers_.end()) {
            return known->second;
        }
        const std::uint64_t child = write(node->child.get());
        std::vector<std::uint64_t> entries;
        entries.reserve(node->entries.size());
        for (const NodePtr& entry : node->entries) {
            entries.push_back(write(entry.get()));
        }
        out_.put(std::uint8_t{1});
        out_.put(node->shape);
        out_.put(Step{node->shape == Shape::block ? node->size : node->count, node->stride});
        out_.put(child);
        out_.put_all(node->offsets);
        out_.put_all(node->starts);
        out_.put_all(entries);
        const std::uint64_t number = numbers_.size() + 1;
        numbers_.emplace(node, number);
        return number;
    }

  private:
    Writer& out_;
    std::unordered_map<const Node*, std::uint64_t> numbers_;
};

NodePtr read_node(Reader& in, const std::vector<NodePtr>& earlier) {
    const auto numbered = [&](std::uint64_t number) {
        Reader::require(number < earlier.size());
        return earlier[number];
    };
    const auto shape = in.get<Shape>();
    const auto step = in.get<Step>();
    NodePtr child = numbered(in.get<std::uint64_t>());
    auto offsets = in.get_all<std::int64_t>();
    auto starts = in.get_all<std::int64_t>();
    std::vector<NodePtr> entries;
    for (const std::uint64_t number : in.get_all<std::uint64_t>()) {
        entries.push_back(numbered(number));
    }
    switch (shape) {
        case Shape::block:
            return make_block(step.count);
        case Shape::stride:
            return make_stride(step.count, step.stride, std::move(child));
        case Shape::table:
            return make_table(std::move(offsets), std::move(child));
        default:
            Reader::require(shape == Shape::list);
            return make_list(std::move(offsets), std::move(starts), std::move(entries));
    }
}

NodePtr read_tree(Reader& in) {
    std::vector<NodePtr> nodes{nullptr};
    while (in.get<std::uint8_t>() != 0) {
        nodes.push_back(read_node(in, nodes));
    }
    Reader::require(nodes.size() > 1);
    return nodes.back();
}

}  // namespace

// A search visits every table, so it waits until enough has been sent to pay for that.
std::vector<std::uint64_t> Encoder::take_expired(std::size_t bytes_sent) {
    constexpr std::size_t kBytesPerVisit = 32;
    std::vector<std::uint64_t> expired;
    unsearched_bytes_ += bytes_sent;
    if (unsearched_bytes_ < sent_.size() * kBytesPerVisit) {
        return expired;
    }
    unsearched_bytes_ = 0;
    std::erase_if(sent_, [&](const auto& entry) {
        if (!entry.second.expired()) {
            return false;
        }
        expired.push_back(entry.first);
        return true;
    });
    return expired;
}

void Encoder::encode(const Layout& layout, Writer& out) {
    std::vector<Step> steps;
    const NodePtr* core = &layout.node;
    for (; (*core)->shape == Shape::stride; core = &(*core)->child) {
        steps.push_back({(*core)->count, (*core)->stride});
    }
    const Node& node = **core;
    out.put(layout.origin);
    out.put_all(steps);
    if (node.shape == Shape::block) {
        out.put(Core::block);
        out.put(node.size);
    } else if (sent_.contains(node.id)) {
        out.put(Core::known);
        out.put(node.id);
    } else {
        out.put(Core::attached);
        out.put(node.id);
        const std::size_t before = out.size();
        TreeWriter(out).write(&node);
        out.put(std::uint8_t{0});
        // The peer's memory grows only here, so this is when it learns what it may forget.
        out.put_all(take_expired(out.size() - before));
        sent_.emplace(node.id, *core);
    }
}

Layout Decoder::decode(Reader& in) {
    const std::int64_t origin = checked_sum(in.get<std::int64_t>(), 0);
    const auto steps = in.get_all<Step>();
    NodePtr node;
    if (const auto core = in.get<Core>(); core == Core::block) {
        node = make_block(in.get<std::int64_t>());
    } else if (core == Core::known) {
        const auto known = known_.find(in.get<std::uint64_t>());
        Reader::require(known != known_.end());
        node = known->second;
    } else {
        Reader::require(core == Core::attached);
        const auto id = in.get<std::uint64_t>();
        node = read_tree(in);
        for (const std::uint64_t expired : in.get_all<std::uint64_t>()) {
            known_.erase(expired);
        }
        known_[id] = node;
    }
    for (std::size_t i = steps.size(); i-- > 0;) {
        node = make_stride(steps[i].count, steps[i].stride, std::move(node));
    }
    return {origin, std::move(node)};
}

}  // namespace ucxvmm::layout
