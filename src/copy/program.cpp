#include "copy/program.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace ucxvmm::copy {
namespace {

using layout::Node;
using layout::Shape;

std::uint64_t bits(std::int64_t value) {
    return static_cast<std::uint64_t>(value);
}

class Compiler {
  public:
    std::uint64_t emit(const Node* node) {
        if (node == nullptr || node->shape == Shape::block) {
            return 0;
        }
        const auto [known, added] = steps_.try_emplace(node, words_.size());
        const std::uint64_t step = known->second;
        if (added) {
            words_.resize(step + kStepWords);
            if (node->shape == Shape::list) {
                emit_list(*node, step);
            } else {
                emit_copies(*node, step);
            }
        }
        return step;
    }

    std::vector<std::uint64_t> take() { return std::move(words_); }

  private:
    void emit_copies(const Node& node, std::uint64_t step) {
        words_.insert(words_.end(), node.offsets.begin(), node.offsets.end());
        const std::uint64_t child = emit(node.child.get());
        const Divisor divisor = divisor_for(node.child->size);
        words_[step + kOperation] = node.shape == Shape::table ? kTableStep : kStrideStep;
        words_[step + kMagic] = divisor.magic;
        words_[step + kShift] = divisor.shift;
        words_[step + kChildSize] = bits(node.child->size);
        words_[step + kChild] = child;
        words_[step + kStride] = bits(node.stride);
    }

    void emit_list(const Node& node, std::uint64_t step) {
        words_.resize(words_.size() + bits(node.count) * kEntryWords);
        words_[step + kOperation] = kListStep;
        emit_guide(node, step);
        for (std::int64_t i = 0; i < node.count; ++i) {
            const std::uint64_t child = emit(node.entry(i).get());
            const std::uint64_t entry = step + kStepWords + bits(i) * kEntryWords;
            words_[entry + kEntryStart] = bits(node.start(i));
            words_[entry + kEntryOffset] = bits(node.offset(i));
            words_[entry + kEntryChild] = child;
        }
    }

    // The spacing is the largest power of two up to the mean entry.
    void emit_guide(const Node& node, std::uint64_t step) {
        const std::uint64_t shift = std::bit_width(bits(node.size / node.count) / 2);
        words_[step + kShift] = shift;
        words_[step + kStride] = words_.size();
        std::int64_t entry = 0;
        for (std::int64_t at = 0; at < node.size; at += std::int64_t{1} << shift) {
            while (node.start(entry + 1) <= at) {
                ++entry;
            }
            words_.push_back(bits(entry));
        }
        words_.push_back(bits(node.count - 1));
    }

    std::vector<std::uint64_t> words_;
    std::unordered_map<const Node*, std::uint64_t> steps_;
};

}  // namespace

// The magic is 2^(63 + shift) / value, rounded up, where 2^shift is the value rounded up.
Divisor divisor_for(std::int64_t value) {
    __extension__ using Wide = unsigned __int128;
    const std::uint64_t shift = std::bit_width(bits(value) - 1);
    const Wide scale = Wide{1} << (63 + shift);
    return {static_cast<std::uint64_t>((scale + bits(value) - 1) / bits(value)), shift};
}

std::vector<std::uint64_t> compile_program(const Node& root) {
    Compiler compiler;
    compiler.emit(&root);
    return compiler.take();
}

}  // namespace ucxvmm::copy
