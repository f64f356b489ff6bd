#include "coll/schedule.hpp"

#include "layout/canonical.hpp"

namespace ucxvmm::coll {
namespace {

using exchange::Locked;

ucxvmm_buffer block(const ucxvmm_blocks* blocks, std::int64_t index) {
    return blocks->at(blocks, static_cast<int>(index));
}

ucxvmm_buffer buffer_of(Slice slice, const ucxvmm_collective& collective) {
    const bool input = slice.area == Area::input || slice.area == Area::input_block;
    const ucxvmm_blocks* blocks =
        input && collective.input != nullptr ? collective.input : collective.output;
    if (slice.area == Area::input_block || slice.area == Area::output_block) {
        return block(blocks, slice.at);
    }
    return part_of(block(blocks, 0), slice, collective.reduction);
}

// The buffer that a result is made in, or one that is sure not to be empty.
Slice telling_slice(const Call& call) {
    if (call.pattern == UCXVMM_REDUCE && call.rank != call.root) {
        return {Area::input, 0, call.bytes};
    }
    if (call.pattern == UCXVMM_REDUCE_SCATTER) {
        return {Area::output, 0, call.received[call.rank]};
    }
    const auto* filled = std::find_if(call.received, call.received + call.ranks - 1,
                                      [](std::int64_t bytes) { return bytes > 0; });
    return {Area::output_block, filled - call.received, *filled};
}

// A copy, since a Buffer's references are counted under the VCI's lock.
memory::Buffer memory_of(const exchange::Place& place) {
    if (!place.buffer) {
        return {layout::bytes_at(place.host.begin, place.host.size()), {}, true};
    }
    place.buffer->failure.throw_if_failed();
    return static_cast<const memory::Buffer&>(*place.buffer);
}

}  // namespace

Schedule::Schedule(exchange::Vci& vci, const ucxvmm_collective& collective, bool persistent)
    : vci_(vci), persistent_(persistent), reduction_(collective.reduction), exchange_(vci) {
    const Locked locked(vci_);
    collective.pattern == UCXVMM_NEIGHBOUR_ALLTOALL ? add_neighbours(collective)
                                                    : add_steps(collective);
    rounds_.push_back({locals_.size(), messages_.size()});
    if (persistent) {
        vci_.end_epoch();
    }
}

Schedule::~Schedule() {
    const Locked locked(vci_);
    locals_.clear();
    messages_.clear();
    merging_.reset();
    near_ = {};
    vci_.end_epoch();
}

Schedule::Place Schedule::find(const ucxvmm_buffer& buffer) {
    try {
        return vci_.find(buffer);
    } catch (const Error& error) {
        return {{}, proto::Buffer::failed(mpi::size_of(buffer), {error.code(), error.what()})};
    }
}

void Schedule::locate(Place& place, Slice slice, const ucxvmm_collective& collective) {
    if (slice.area == Area::scratch) {
        in_scratch_.push_back({&place, slice});
    } else {
        place = find(buffer_of(slice, collective));
    }
}

// Where two edges join the same ranks, the order of the receives decides which block goes where. A
// grid's rank sends in the negative direction first, which arrives from the positive one.
void Schedule::add_neighbours(const ucxvmm_collective& collective) {
    const auto& [sources, in_edges, destinations, out_edges, grid] = collective.neighbours;
    const ucxvmm_group* group = collective.group;
    messages_.reserve(static_cast<std::size_t>(in_edges) + static_cast<std::size_t>(out_edges));
    std::vector<int> ranks;
    ranks.reserve(messages_.capacity());
    for (int edge = 0; edge < out_edges; ++edge) {
        if (destinations[edge] >= 0) {
            messages_.emplace_back(group->to(group, destinations[edge]),
                                   find(block(collective.input, edge)));
            ranks.push_back(destinations[edge]);
        }
    }
    for (int turn = 0; turn < in_edges; ++turn) {
        if (const int edge = grid ? turn ^ 1 : turn; sources[edge] >= 0) {
            messages_.emplace_back(group->from(group, sources[edge]),
                                   find(block(collective.output, edge)));
            ranks.push_back(sources[edge]);
        }
    }
    // Another job may be of another release.
    if (persistent_ && !ranks.empty() && !group->from(group, ranks.front()).matched_by_ucx) {
        merging_ = std::make_unique<Merging>(vci_, *group, messages_, std::move(ranks));
    }
}

void Schedule::add_steps(const ucxvmm_collective& collective) {
    const ucxvmm_group* group = collective.group;
    std::vector<std::int64_t> received(static_cast<std::size_t>(group->ranks));
    for (std::size_t rank = 0; rank < received.size(); ++rank) {
        received[rank] = mpi::size_of(block(collective.output, static_cast<int>(rank)));
    }
    Call call{collective.pattern,
              group->rank,
              group->ranks,
              collective.root,
              collective.bytes,
              received.data(),
              collective.input == nullptr,
              mpi::adjacent_bytes(block(collective.output, 0)).has_value(),
              false,
              has_padding(collective.reduction.how)};
    near_ = find(buffer_of(telling_slice(call), collective));
    call.on_gpu = near_.buffer && near_.buffer->touches_gpu();
    const Plan made = plan(call);
    scratch_bytes_ = made.scratch_bytes;
    const auto is_local = [](const Step& step) { return step.action >= Action::copy; };
    const auto locals = static_cast<std::size_t>(std::ranges::count_if(made.steps, is_local));
    locals_.reserve(locals);  // their places are pointed to
    messages_.reserve(made.steps.size() - locals);
    for (const Step& step : made.steps) {
        if (step.action == Action::wait) {
            rounds_.push_back({locals_.size(), messages_.size()});
        } else if (step.action == Action::send) {
            locate(messages_.emplace_back(group->to(group, step.peer), Place{}).place, step.from,
                   collective);
        } else if (step.action == Action::receive) {
            locate(messages_.emplace_back(group->from(group, step.peer), Place{}).place, step.to,
                   collective);
        } else {
            Local& local = locals_.emplace_back(Local{step, {}, {}});
            locate(local.from, step.from, collective);
            locate(local.to, step.to, collective);
        }
    }
}

void Schedule::refresh() {
    for (const InScratch& one : in_scratch_) {
        *one.place = {};
    }
    for (exchange::Message& message : messages_) {
        vci_.refresh(message.place);
    }
    for (Local& local : locals_) {
        vci_.refresh(local.from);
        vci_.refresh(local.to);
    }
    vci_.refresh(near_);
}

void Schedule::take_scratch() {
    const bool on_gpu = near_.buffer && near_.buffer->touches_gpu();
    exchange_.status.keep_first(attempt([&] {
        scratch_ = vci_.worker().copier.scratch(scratch_bytes_, on_gpu ? &*near_.buffer : nullptr);
    }));
    for (const auto& [place, slice] :
         exchange_.status.ok() ? in_scratch_ : std::span<InScratch>()) {
        const layout::Range addresses{scratch_.addresses().begin + slice.at,
                                      scratch_.addresses().begin + slice.at + slice.bytes};
        *place = scratch_.on_device ? find(mpi::bytes_at(addresses.begin, slice.bytes))
                                    : Place{addresses, {}};
    }
}

void Schedule::start(const Status& failure) {
    started_ = 0;
    exchange_.status = failure;
    if (persistent_ || scratch_bytes_ > 0) {
        const Locked locked(vci_);
        if (persistent_) {
            refresh();
        }
        if (scratch_bytes_ > 0) {
            take_scratch();
        }
    }
}

void Schedule::reduce(const Local& local, const memory::Buffer& to) {
    proto::Worker& worker = vci_.worker();
    const memory::Buffer from = memory_of(local.from);
    const bool in_place = from.layout.origin == to.layout.origin;
    const kernel::Operands operands{in_place ? 0 : from.layout.origin, scratch_.addresses().begin,
                                    local.step.spacing,
                                    static_cast<std::uint32_t>(local.step.parts)};
    if (to.touches_gpu() && worker.copier.reduce(arithmetic_of(reduction_.how), to, operands)) {
        return;
    }
    if (!in_place) {
        worker.copier.copy(from, 0, to, 0, to.layout.size());
    }
    for (int part = 0; part < local.step.parts; ++part) {
        mpi::status_of(worker.job.reduce(&reduction_, scratch_.data + part * operands.spacing,
                                         layout::pointer_to(to.layout.origin),
                                         to.layout.size() / reduction_.how.size))
            .throw_if_failed();
    }
}

void Schedule::run(const Local& local) {
    const memory::Buffer to = memory_of(local.to);
    if (local.step.action == Action::reduce) {
        return reduce(local, to);
    }
    const std::int64_t bytes = local.from.size();
    if (bytes > to.layout.size()) {
        throw Error(Code::truncated, "the data is longer than its destination");
    }
    vci_.worker().copier.copy(memory_of(local.from), 0, to, 0, bytes);
}

bool Schedule::round_is_over(bool may_wait) const {
    const auto over = [&](const exchange::Exchange& exchange) {
        if (may_wait) {
            exchange.wait();
        }
        return exchange.done();
    };
    return over(exchange_) && (!merging_ || over(merging_->exchange()));
}

// A round's local work depends on none of its messages, so it goes first.
bool Schedule::advance(bool may_wait) {
    for (;; ++started_) {
        if (!round_is_over(may_wait)) {
            return false;
        }
        if (started_ == rounds_.size()) {
            break;
        }
        const Round before = started_ > 0 ? rounds_[started_ - 1] : Round{};
        const Round& round = rounds_[started_];
        for (std::size_t i = before.locals; i < round.locals && exchange_.status.ok(); ++i) {
            exchange_.status = attempt([&] { run(locals_[i]); });
        }
        if (round.messages > before.messages) {
            const Locked locked(vci_);
            exchange_.start(
                std::span(messages_).subspan(before.messages, round.messages - before.messages));
            if (merging_) {
                merging_->start();
            }
        }
    }
    if (merging_) {
        const Locked locked(vci_);
        messages_ = std::exchange(merging_, nullptr)->merge(std::move(messages_));
        rounds_.back().messages = messages_.size();
    }
    if (!locals_.empty() || messages_.empty()) {  // no message has ended the epoch since
        const Locked locked(vci_);
        vci_.end_epoch();
    }
    scratch_ = {};
    return true;
}

}  // namespace ucxvmm::coll
