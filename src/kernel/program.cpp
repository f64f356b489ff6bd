#include "kernel/program.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "base/error.hpp"

namespace ucxvmm::kernel {
namespace {

using layout::Node;
using layout::Shape;

std::uint64_t bits(std::int64_t value) {
    return static_cast<std::uint64_t>(value);
}

class Compiler {
  public:
    Compiler(const Node& root, std::size_t most_words) {
        place(&root);
        std::stable_sort(nodes_.begin(), nodes_.end(),
                         [](const Node* a, const Node* b) { return a->count < b->count; });
        // A guide has at most two words for each entry.
        std::size_t most = 0;
        for (const Node* node : nodes_) {
            most += kStepWords + 1 +
                    node->offsets.size() * (node->shape == Shape::list ? kEntryWords + 2 : 1);
        }
        if (most > most_words) {
            throw Error(Code::type, "the datatype has too many irregular blocks for a kernel");
        }
        words_.reserve(most);
        words_.resize(nodes_.size() * kStepWords);
        for (const Node* node : nodes_) {
            const std::uint64_t step = step_of(node);
            words_[step + kData] = words_.size();
            node->shape == Shape::list ? emit_list(*node, step) : emit_copies(*node, step);
        }
        words_.resize(std::max<std::size_t>(words_.size(), kProgramHeadWords));
    }

    std::vector<std::uint64_t> take() { return std::move(words_); }

  private:
    static bool plain(const Node* node) { return node == nullptr || node->shape == Shape::block; }

    void place(const Node* node) {
        if (plain(node) || !steps_.try_emplace(node, nodes_.size() * kStepWords).second) {
            return;
        }
        nodes_.push_back(node);
        place(node->child.get());
        for (const layout::NodePtr& entry : node->entries) {
            place(entry.get());
        }
    }

    [[nodiscard]] std::uint64_t step_of(const Node* node) const {
        return plain(node) ? 0 : steps_.at(node);
    }

    void emit_copies(const Node& node, std::uint64_t step) {
        words_.insert(words_.end(), node.offsets.begin(), node.offsets.end());
        const Divisor divisor = divisor_for(node.child->size);
        words_[step + kOperation] = node.shape == Shape::table ? kTableStep : kStrideStep;
        words_[step + kMagic] = divisor.magic;
        words_[step + kNarrowMagic] = divisor.narrow;
        words_[step + kShift] = divisor.shift;
        words_[step + kChildSize] = bits(node.child->size);
        words_[step + kChild] = step_of(node.child.get());
        words_[step + kStride] = bits(node.stride);
    }

    void emit_list(const Node& node, std::uint64_t step) {
        static_assert(kEntryStart == 0 && kEntryOffset == 1 && kEntryChild == 2);
        words_[step + kOperation] = kListStep;
        for (std::int64_t i = 0; i < node.count; ++i) {
            words_.insert(words_.end(), {bits(node.start(i)), bits(node.offset(i)),
                                         step_of(node.entry(i).get())});
        }
        emit_guide(node, step);
    }

    // The spacing is the largest power of two up to the mean entry.
    void emit_guide(const Node& node, std::uint64_t step) {
        const std::uint64_t shift = std::bit_width(bits(node.size / node.count) / 2);
        words_[step + kShift] = shift;
        words_[step + kGuide] = words_.size();
        std::int64_t entry = 0;
        for (std::int64_t at = 0; at < node.size; at += std::int64_t{1} << shift) {
            while (node.start(entry + 1) <= at) {
                ++entry;
            }
            words_.push_back(bits(entry));
        }
        words_.push_back(bits(node.count - 1));
    }

    std::vector<const Node*> nodes_;
    std::unordered_map<const Node*, std::uint64_t> steps_;
    std::vector<std::uint64_t> words_;
};

}  // namespace

// The magic is 2^(63 + shift) / value, rounded up, where 2^shift is the value rounded up.
Divisor divisor_for(std::int64_t value) {
    __extension__ using Wide = unsigned __int128;
    const std::uint64_t shift = std::bit_width(bits(value) - 1);
    const Wide scale = Wide{1} << (63 + shift);
    const auto magic = static_cast<std::uint64_t>((scale + bits(value) - 1) / bits(value));
    return {magic, shift, ((magic - 1) >> 32U) + 1};
}

std::vector<std::uint64_t> compile_program(const Node& root, std::size_t most_words) {
    return Compiler(root, most_words).take();
}

}  // namespace ucxvmm::kernel
