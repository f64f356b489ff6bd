#include "stream/allreduce.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "coll/steps.hpp"

namespace ucxvmm::stream {
namespace {

constexpr std::int64_t kWord = layout::kWidestWord;
constexpr std::int64_t kPieceBytes = kWord * kernel::kThreads * kernel::kWordsInFlight;
constexpr kernel::Awaited kOwnService{0, kernel::Awaited::kCollective};

class KernelAllreduce final : public Work {
  public:
    KernelAllreduce(const GroupPtr& its_group, const Operands& operands,
                    std::shared_ptr<const Inboxes> inboxes, bool is_lasting, bool persistent)
        : Work(its_group, is_lasting), job_(inboxes->job), persistent_(persistent) {
        keep(std::move(inboxes));
        const std::int64_t bytes = operands.output.layout.size();
        job_.input = within_reach(operands.input, Phase::start, fetch_);
        job_.output = within_reach(operands.output, Phase::wait, store_);
        job_.bytes = static_cast<std::uint64_t>(bytes);
        job_.grain = static_cast<std::uint32_t>(layout::word_of(job_.input | job_.output));
        job_.how = coll::arithmetic_of(operands.reduction.how);
        count(Route::relay, bytes, true);
        count(Route::relay, bytes, false);
    }

  private:
    // The address for the kernel. The service copies pageable memory to or from there.
    std::int64_t within_reach(const Buffer& buffer, Phase phase, WorkPtr& copying) {
        if (group->stream().reaches(buffer)) {
            return buffer.layout.origin;
        }
        copying = std::make_shared<Work>(group, lasting);
        const Range staged = copying->stage(buffer.layout.size());
        if (phase == Phase::start) {
            copying->pack(buffer, staged);
            copying->add_task({}, kOwnService);
        } else {
            copying->add_task({copying->unpack(buffer, staged)}, kOwnService);
        }
        return staged.begin;
    }

    void launch_own(const Stream::Call& call, Phase phase) override {
        kernel::StreamAllreduce job = job_;
        job.pushes = phase == Phase::start;
        job.reduces = job.pushes != persistent_;
        if (job.pushes && fetch_) {
            run(call, fetch_);
        }
        if (job.pushes || job.reduces) {
            const std::uint64_t most = job.reduces ? group->waiting_blocks() : job.regions;
            const std::uint64_t pieces = (job.bytes + job.piece - 1) / job.piece;
            call.launch(Kernel::allreduce, static_cast<std::uint32_t>(std::min(pieces, most)),
                        job.frame);
        }
        if (job.reduces && store_) {
            run(call, store_);
        }
    }

    kernel::StreamAllreduce job_;
    bool persistent_;
    WorkPtr fetch_;
    WorkPtr store_;
};

// MPI's operation, on packed bytes.
class Combiner : Immovable {
  public:
    Combiner(const ucxvmm_stream_glue& glue, const Operands& operands)
        : glue_(glue),
          reduction_(operands.reduction),
          count_(operands.count),
          layout_(operands.output.layout.shifted(-operands.address)) {
        glue_.hold(&reduction_, true);
    }
    ~Combiner() { glue_.hold(&reduction_, false); }

    // The function sees the type's gaps, and the alignment of an allocation.
    void combine(Range lower, Range higher) const {
        const Range span = layout_.span();
        const std::int64_t first = span.begin & -kWord;
        const std::int64_t length = round_up(span.end - first, kWord);
        const exec::Lease room = exec::heap_lease(2 * length);
        const std::int64_t in = room.addresses().begin - first;
        const std::int64_t inout = in + length;
        const Range all{0, lower.size()};
        layout::unpack(layout::pointer_to(lower.begin), layout_.shifted(in), all);
        layout::unpack(layout::pointer_to(higher.begin), layout_.shifted(inout), all);
        if (!glue_.reduce(&reduction_, layout::pointer_to(in), layout::pointer_to(inout), count_)) {
            throw Error(Code::argument,
                        "the operation of an allreduce is not defined for its type");
        }
        layout::pack(layout_.shifted(inout), all, layout::pointer_to(lower.begin));
    }

  private:
    ucxvmm_stream_glue glue_;
    ucxvmm_reduction reduction_;
    std::int64_t count_;
    layout::Layout layout_;
};

}  // namespace

std::shared_ptr<const Inboxes> Inboxes::make(Group& group, std::optional<std::int64_t> bytes) {
    if (!group.all_map()) {
        return nullptr;
    }
    Stream& stream = group.stream();
    const std::int64_t piece = std::min(round_up(bytes.value_or(kPieceBytes), kWord), kPieceBytes);
    const std::int64_t regions = bytes ? (*bytes + piece - 1) / piece : group.waiting_blocks();
    const std::int64_t size = regions * group.size() * (kWord + 2 * piece);
    auto made = std::make_shared<Inboxes>();
    Offer own;
    Status status = attempt([&] {
        const Block block = stream.device.take(size);
        made->holds.push_back(block.hold);
        own = offer(block);
    });
    const std::vector<Offer> offers = group.gather(own);
    status.keep_first(attempt([&] {
        Bytes table;
        for (int rank = 0; const Offer& offered : offers) {
            if (offered.address == 0) {
                throw Error(Code::memory, "rank ", rank, " has no staging for it");
            }
            const Block mapped = group.map(rank++, offered, size);
            made->holds.push_back(mapped.hold);
            Writer(table).put(kernel::Inbox{mapped.address, offered.base});
        }
        const std::int64_t table_bytes = std::ssize(table);
        table.resize(table.size() + static_cast<std::size_t>(8 * (regions + 1)));
        const Block block = stream.upload(table);
        made->holds.push_back(block.hold);
        made->job = {.frame = {.arrivals = block.address + table_bytes},
                     .inboxes = block.address,
                     .counters = block.address + table_bytes + 8,
                     .piece = static_cast<std::uint32_t>(piece),
                     .regions = static_cast<std::uint32_t>(regions),
                     .rank = static_cast<std::uint32_t>(group.rank),
                     .ranks = static_cast<std::uint32_t>(group.size())};
    }));
    if (!status.ok()) {
        explain_once("a stream's allreduce goes through the host: " + status.cause);
    }
    return group.all_say(status.ok()) ? made : nullptr;
}

WorkPtr allreduce_by_kernel(const GroupPtr& group, const Operands& operands,
                            std::shared_ptr<const Inboxes> inboxes, bool lasting, bool persistent) {
    return std::make_shared<KernelAllreduce>(group, operands, std::move(inboxes), lasting,
                                             persistent);
}

// Up a binomial tree and down again, which keeps the order of the ranks and gives all the same
// bits.
WorkPtr allreduce_through_host(const GroupPtr& group, const Operands& operands, bool lasting,
                               int tag) {
    auto work = std::make_shared<Work>(group, lasting);
    const std::int64_t bytes = operands.output.layout.size();
    const Range result = work->stage(bytes);
    const Range other = work->stage(bytes);
    const auto combiner = std::make_shared<Combiner>(group->glue, operands);
    work->pack(operands.input, result);
    std::vector<Action> actions;
    const auto receive = [&](int from, Range into) {
        actions.push_back(group->receive(Topic::allreduce, from, tag, into));
        actions.push_back({.function = [bytes](const ucxvmm_arrival& arrival) {
            if (arrival.bytes != bytes) {
                throw Error(Code::truncated, "the count of an allreduce differs on rank ",
                            arrival.rank);
            }
        }});
    };
    const int rank = group->rank;
    int distance = 1;
    for (; distance < group->size() && (rank & distance) == 0; distance *= 2) {
        if (rank + distance < group->size()) {
            receive(rank + distance, other);
            actions.push_back(
                {.function = [=](const ucxvmm_arrival&) { combiner->combine(result, other); }});
        }
    }
    if (rank > 0) {
        actions.push_back(group->send(Topic::allreduce, rank - distance, tag, result));
        receive(rank - distance, result);
    }
    while ((distance /= 2) > 0) {
        if (rank + distance < group->size()) {
            actions.push_back(group->send(Topic::allreduce, rank + distance, tag, result));
        }
    }
    actions.push_back(work->unpack(operands.output, result));
    work->add_task(std::move(actions), kOwnService);
    work->count(Route::pipeline, bytes, true);
    work->count(Route::pipeline, bytes, false);
    return work;
}

}  // namespace ucxvmm::stream
