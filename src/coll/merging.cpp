#include "coll/merging.hpp"

#include <algorithm>

#include "layout/canonical.hpp"

namespace ucxvmm::coll {
namespace {

using exchange::Message;
using exchange::Place;

Place place_of(const std::vector<std::int64_t>& numbers) {
    return exchange::place_of(numbers.data(), std::span(numbers).size_bytes());
}

// Null unless one route suits all the blocks.
Ref<proto::Buffer> joined(const std::vector<const Place*>& blocks) {
    std::vector<layout::Layout> parts;
    for (const Place* block : blocks) {
        if (block->size() > 0 && !(block->buffer && block->buffer->failure.ok())) {
            return {};
        }
        parts.push_back(block->buffer ? block->buffer->layout : layout::Layout{});
    }
    Ref<proto::Buffer> whole;
    attempt([&] { whole = proto::Buffer::classify(layout::sequence(std::move(parts))); });
    const auto unlike = [](const memory::Segment& a, const memory::Segment& b) {
        return a.mapping.kind != b.mapping.kind || a.mapping.context != b.mapping.context;
    };
    const bool uniform =
        whole && whole->touches_gpu() && !whole->on_host &&
        std::ranges::adjacent_find(whole->segments, unlike) == whole->segments.end();
    return uniform ? whole : Ref<proto::Buffer>();
}

}  // namespace

Merging::Merging(exchange::Vci& vci, const ucxvmm_group& group,
                 const std::vector<Message>& messages, std::vector<int> ranks)
    : ranks_(std::move(ranks)), exchange_(vci) {
    std::map<int, std::array<std::vector<const Place*>, 2>> blocks;
    for (std::size_t i = 0; i < messages.size(); ++i) {
        blocks[ranks_[i]].at(messages[i].sending ? 1 : 0).push_back(&messages[i].place);
    }
    for (const auto& [rank, both] : blocks) {
        // A note about what one end sends meets the other's about what it receives.
        for (const std::size_t sending : {1U, 0U}) {
            if (Run& run = runs_[rank].at(sending); both.at(sending).size() > 1) {
                run.merged = joined(both.at(sending));
                std::int64_t end = 0;
                for (const Place* block : both.at(sending)) {
                    run.ends.push_back(run.merged ? end += block->size() : 0);
                }
                run.peers_ends.resize(run.ends.size());
                notes_.emplace_back(group.to(&group, rank), place_of(run.ends));
            }
        }
        for (const Run& run : runs_[rank]) {
            if (!run.ends.empty()) {
                notes_.emplace_back(group.from(&group, rank), place_of(run.peers_ends));
            }
        }
    }
}

std::vector<Message> Merging::merge(std::vector<Message> messages) {
    std::vector<Message> fewer;
    for (std::size_t i = 0; i < messages.size(); ++i) {
        Run& run = runs_[ranks_[i]].at(messages[i].sending ? 1 : 0);
        if (!run.merged || run.ends != run.peers_ends) {
            fewer.push_back(std::move(messages[i]));
        } else if (!std::exchange(run.taken, true)) {
            run.merged->cuts = run.ends;
            fewer.emplace_back(std::move(messages[i])).place = {{}, run.merged};
        }
    }
    return fewer;
}

}  // namespace ucxvmm::coll
