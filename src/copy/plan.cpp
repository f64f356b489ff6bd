#include "copy/plan.hpp"

#include <algorithm>
#include <array>

#include "copy/program.hpp"

namespace ucxvmm::copy {
namespace {

using layout::Node;
using layout::NodePtr;
using layout::Shape;
using layout::word_of;

// The outer strides go in the launch itself. Returns what is left for a program, if anything.
NodePtr describe(const End& end, Side& side) {
    std::array<const Node*, kAxes> strides{};
    std::size_t axes = 0;
    const NodePtr* inner = &end.layout.node;
    for (; axes < kAxes && (*inner)->shape == Shape::stride; inner = &(*inner)->child) {
        strides.at(axes++) = inner->get();
    }
    const bool plain = (*inner)->shape == Shape::block;
    side.origin = end.layout.origin;
    side.position = static_cast<std::uint64_t>(end.position);
    side.period = static_cast<std::uint64_t>((*inner)->size);
    side.low = end.window.begin;
    side.high = end.window.end;
    side.axes = static_cast<std::uint8_t>(axes);

    // An axis's weight takes back what the axes within it have run up over one of its steps.
    std::int64_t run_up = plain ? (*inner)->size : 0;
    for (std::size_t axis = 0; axis < axes; ++axis) {
        const Node& node = *strides.at(axes - 1 - axis);
        const Divisor divisor = divisor_for(node.child->size);
        side.magic[axis] = divisor.magic;
        side.shift[axis] = static_cast<std::uint8_t>(divisor.shift);
        side.weight[axis] = node.stride - run_up;
        run_up = node.count * node.stride;
    }
    return plain ? nullptr : *inner;
}

// A word must not straddle a gap, and must be aligned wherever it lands.
int widest_word(const End& end) {
    return end.layout.contiguous() ? layout::kWidestWord
                                   : std::min(end.layout.node->word, word_of(end.layout.origin));
}

// Modulo the widest word, this is the address of the first byte.
std::int64_t phase(const End& end) {
    return end.layout.origin + end.position;
}

void add_job(const Copy& copy, int word, std::vector<PlannedJob>& jobs) {
    if (copy.bytes == 0) {
        return;
    }
    PlannedJob& planned = jobs.emplace_back();
    planned.from_program = describe(copy.from, planned.job.from);
    planned.to_program = describe(copy.to, planned.job.to);
    planned.job.word = static_cast<std::uint32_t>(word);
    planned.job.words = static_cast<std::uint64_t>(copy.bytes / word);
}

}  // namespace

Copy Copy::part(std::int64_t skip, std::int64_t size) const {
    return {{from.layout, from.position + skip, from.window},
            {to.layout, to.position + skip, to.window},
            size};
}

void plan(const Copy& copy, std::vector<PlannedJob>& jobs) {
    const int word = std::min(
        {widest_word(copy.from), widest_word(copy.to), word_of(phase(copy.from) - phase(copy.to))});
    const int narrow = std::min({word, word_of(phase(copy.to)), word_of(copy.bytes)});
    // One block of threads covers this much at once, so a wider word would gain nothing.
    if (narrow == word || copy.bytes <= std::int64_t{kThreads} * narrow) {
        add_job(copy, narrow, jobs);
        return;
    }
    const std::int64_t head = -phase(copy.to) & (word - 1);
    const std::int64_t body = (copy.bytes - head) / word * word;
    add_job(copy.part(0, head), 1, jobs);
    add_job(copy.part(head, body), word, jobs);
    add_job(copy.part(head + body, copy.bytes - head - body), 1, jobs);
}

// A number never straddles a gap, but it need not be aligned to its own size.
PlannedFold plan(Arithmetic how, const End& to, const Operands& operands, std::int64_t bytes) {
    Fold fold{{}, {}, operands.first, operands.others, operands.spacing, operands.parts};
    NodePtr program = describe(to, fold.to);
    const int word = to.layout.contiguous() ? layout::kWidestWord
                                            : std::max<int>(to.layout.node->word, how.size);
    fold.bytes = static_cast<std::uint64_t>(bytes);
    fold.word = static_cast<std::uint32_t>(word);
    fold.grain = static_cast<std::uint32_t>(
        std::min({widest_word(to), word_of(phase(to)),
                  word_of(operands.first | operands.others | operands.spacing)}));
    fold.how = how;
    return {fold, std::move(program)};
}

}  // namespace ucxvmm::copy
