#include "kernel/jobs.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "kernel/program.hpp"

namespace ucxvmm::kernel {
namespace {

using layout::Node;
using layout::NodePtr;
using layout::Shape;
using layout::word_of;

// The outer strides go in the launch itself. Returns what is left for a program, if anything.
NodePtr describe(const End& end, bool narrow, Side& side) {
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
        side.axis[axis].magic = narrow ? divisor.narrow : divisor.magic;
        side.shift[axis] = static_cast<std::uint8_t>(divisor.shift);
        side.axis[axis].weight = node.stride - run_up;
        run_up = node.count * node.stride;
    }
    if (const Node& node = **inner;
        node.shape == Shape::table && node.child->shape == Shape::block) {
        const Divisor divisor = divisor_for(node.child->size);
        side.rows = true;
        side.row_size = static_cast<std::uint64_t>(node.child->size);
        side.row_magic = narrow ? divisor.narrow : divisor.magic;
        side.row_shift = static_cast<std::uint8_t>(divisor.shift);
    }
    return plain ? nullptr : *inner;
}

// A copy that stays within one member of a struct has no need of the list of members.
End innermost(const End& end, std::int64_t bytes) {
    const Node& node = *end.layout.node;
    if (node.shape != Shape::list) {
        return end;
    }
    const std::int64_t index = node.index_at(end.position);
    if (end.position + bytes > node.start(index + 1) || !node.entry(index)) {
        return end;
    }
    return innermost({{end.layout.origin + node.offset(index), node.entry(index)},
                      end.position - node.start(index),
                      end.window},
                     bytes);
}

Copy innermost(const Copy& copy) {
    return {innermost(copy.from, copy.bytes), innermost(copy.to, copy.bytes), copy.bytes};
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

bool windowed(const Copy& copy) {
    return !copy.from.window.covers(copy.from.layout.span()) ||
           !copy.to.window.covers(copy.to.layout.span());
}

void add_job(const Copy& copy, int word, std::vector<PlannedJob>& jobs) {
    if (copy.bytes == 0) {
        return;
    }
    PlannedJob& planned = jobs.emplace_back();
    const bool narrow = std::max(copy.from.layout.size(), copy.to.layout.size()) < kNarrowBytes;
    planned.job.narrow = narrow;
    planned.job.windowed = windowed(copy);
    planned.from_program = describe(copy.from, narrow, planned.job.from);
    planned.to_program = describe(copy.to, narrow, planned.job.to);
    planned.job.word = static_cast<std::uint16_t>(word);
    planned.job.words = static_cast<std::uint64_t>(copy.bytes / word);
}

// How far into the copy words of 16 bytes can begin, if they need not be aligned.
std::optional<std::int64_t> skewed_start(const Copy& copy) {
    const auto fits = [](const End& end, std::int64_t head) {
        return end.layout.contiguous() ||
               word_of(end.layout.node->word | (end.position + head)) == layout::kWidestWord;
    };
    const End& gapped = copy.to.layout.contiguous() ? copy.from : copy.to;
    const std::int64_t head = -(gapped.layout.contiguous() ? phase(copy.to) : gapped.position) &
                              (layout::kWidestWord - 1);
    return fits(copy.from, head) && fits(copy.to, head) ? std::optional(head) : std::nullopt;
}

void plan_words(const Copy& copy, std::vector<PlannedJob>& jobs) {
    int word = std::min(
        {widest_word(copy.from), widest_word(copy.to), word_of(phase(copy.from) - phase(copy.to))});
    // A word that is not aligned may straddle the edge of a window.
    const auto skewed = word < 8 && copy.bytes >= kWorthSplitting && !windowed(copy)
                            ? skewed_start(copy)
                            : std::nullopt;
    const int narrow = std::min({word, word_of(phase(copy.to)), word_of(copy.bytes)});
    // One block of threads covers this much at once, so a wider word would gain nothing.
    if (!skewed && (narrow == word || copy.bytes <= std::int64_t{kThreads} * narrow)) {
        return add_job(copy, narrow, jobs);
    }
    word = skewed ? layout::kWidestWord : word;
    const std::int64_t head = skewed.value_or(-phase(copy.to) & (word - 1));
    const std::int64_t body = (copy.bytes - head) / word * word;
    add_job(copy.part(0, head), 1, jobs);
    add_job(copy.part(head, body), word, jobs);
    jobs.back().job.skewed = skewed.has_value();
    add_job(copy.part(head + body, copy.bytes - head - body), 1, jobs);
}

// A search among the members of a struct costs each word more than the rest of its copy.
bool has_few_members(const End& end) {
    const Node& node = *end.layout.node;
    return node.shape == Shape::list && !node.entries.empty() && node.count <= kBatchJobs;
}

}  // namespace

Copy Copy::part(std::int64_t skip, std::int64_t size) const {
    return {{from.layout, from.position + skip, from.window},
            {to.layout, to.position + skip, to.window},
            size};
}

bool parallel(const Side& a, const Side& b) {
    const auto same = [](const auto& x, const auto& y) {
        return x.magic == y.magic && x.weight == y.weight;
    };
    return a.position == b.position && a.program == b.program && a.period == b.period &&
           a.axes == b.axes && std::ranges::equal(a.shift, b.shift) &&
           std::ranges::equal(a.axis, b.axis, same);
}

void plan(const Copy& whole, std::vector<PlannedJob>& jobs) {
    const Copy copy = innermost(whole);
    const End& split = has_few_members(copy.from) ? copy.from : copy.to;
    if (copy.bytes < kWorthSplitting || !has_few_members(split)) {
        return plan_words(copy, jobs);
    }
    const Node& node = *split.layout.node;
    for (std::int64_t i = 0; i < node.count; ++i) {
        const Range part = layout::intersection(
            {node.start(i) - split.position, node.start(i + 1) - split.position}, {0, copy.bytes});
        if (!part.empty()) {
            plan_words(innermost(copy.part(part.begin, part.size())), jobs);
        }
    }
}

// A number never straddles a gap, but it need not be aligned to its own size. A pair straddles no
// gap but its own padding.
PlannedReduction plan(Arithmetic how, const End& to, const Operands& operands, std::int64_t bytes) {
    Reduction reduction{{}, {}, operands.first, operands.others, operands.spacing, operands.parts};
    NodePtr program = describe(to, false, reduction.to);
    const int widest = to.layout.contiguous() ? layout::kWidestWord : to.layout.node->word;
    const int word = widest % how.size == 0 ? widest : how.size;
    reduction.bytes = static_cast<std::uint64_t>(bytes);
    reduction.word = static_cast<std::uint32_t>(word);
    reduction.grain = static_cast<std::uint32_t>(
        std::min({widest_word(to), word_of(phase(to)),
                  word_of(operands.first | operands.others | operands.spacing | word)}));
    reduction.how = how;
    reduction.padded = how.size == kShortPair && !to.layout.contiguous();
    return {reduction, std::move(program)};
}

}  // namespace ucxvmm::kernel
