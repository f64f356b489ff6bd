#include "stream/group.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/log.hpp"
#include "cuda/driver.hpp"
#include "peer/node.hpp"
#include "stream/waiting_blocks.hpp"

namespace ucxvmm::stream {
namespace {

constexpr unsigned kIdShift = 48;
constexpr unsigned kTopicShift = 61;
constexpr std::uint64_t kTagBits = 0xffff'ffff;
constexpr std::uint64_t kRankBits = std::uint64_t{kMostRanks - 1} << kRankShift;
static_assert(Service::kIds == 1U << (kTopicShift - kIdShift));

// What a rank tells all others.
struct Card {
    Placement place;
    std::uint32_t id = 0;
    std::uint32_t address_length = 0;
    std::uint32_t failed = 0;
    std::uint32_t spins = 0;  // waits in a kernel, even on a GPU that it shares
    Offer trial;              // to find out whether it can be mapped
};

std::uint64_t tag_of(Topic topic, std::uint32_t id, int rank, int tag) {
    return std::uint64_t{static_cast<std::uint8_t>(topic)} << kTopicShift |
           std::uint64_t{id} << kIdShift |
           (static_cast<std::uint64_t>(rank) << kRankShift & kRankBits) |
           static_cast<std::uint32_t>(tag);
}

Placement placement_of(const Stream* stream, int node_ranks) {
    constexpr int kMpsEnabled = 133;  // an attribute that cuda.h names from 12.3 on
    Placement place{peer::node_identity()};
    if (stream != nullptr) {
        int under_mps = 0;
        cuda::driver().cuDeviceGetAttribute(
            &under_mps, static_cast<CUdevice_attribute>(kMpsEnabled), stream->context()->device());
        place.gpu = std::bit_cast<decltype(place.gpu)>(stream->gpu);
        place.multiprocessors = stream->multiprocessors;
        place.stream = stream->number();
        place.mps_ranks = under_mps != 0 ? static_cast<std::uint16_t>(node_ranks) : 0;
    }
    return place;
}

// CUDA cannot say of a GPU that is hidden from this process.
bool has_atomics_to(CUdevice device, const CUuuid& gpu) {
    for (int other = cuda::device_count() - 1; other >= 0; --other) {
        if (peer::is_gpu(other, gpu)) {
            return !peer::over_pcie(device, gpu);
        }
    }
    return false;
}

}  // namespace

Group::Group(const ucxvmm_stream_glue& its_glue, std::shared_ptr<Service> its_service, int comm,
             int its_rank, int ranks, std::shared_ptr<Stream> its_stream)
    : glue(its_glue),
      service(std::move(its_service)),
      rank(its_rank),
      comm_(comm),
      stream_(std::move(its_stream)),
      mapper_(rank, stream_ ? stream_->context() : nullptr),
      members_(static_cast<std::size_t>(ranks)) {
    Card own{placement_of(stream_.get(), glue.node_ranks), 0,
             static_cast<std::uint32_t>(service->address().size())};
    const Status status = attempt([&] {
        own.id = service->take_id();
        holds_.emplace_back(nullptr, [owner = service, id = own.id](const void* /*null*/) {
            owner->give_back(id);
        });
    });
    own.failed = status.ok() ? 0 : 1;
    // Under MPS a kernel that waits holds up nobody, and only a kernel can keep a timeout.
    own.spins = stream_ && (own.place.mps_ranks > 0 || settings().stream_timeout > 0) ? 1 : 0;
    const auto explain = [](const Status& outcome) {
        if (!outcome.ok()) {
            explain_once("a stream's messages go through the host: " + outcome.cause);
        }
    };
    if (stream_ && settings().device_staging > 0) {
        explain(attempt([&] {
            const Block trial = stream_->device.take(1);
            holds_.push_back(trial.hold);
            own.trial = offer(trial);
        }));
    }
    const std::vector<Card> cards = gather(own);
    status.throw_if_failed();

    std::vector<std::size_t> lengths;
    std::vector<Placement> places;
    for (int other = 0; const Card& card : cards) {
        if (card.failed != 0 || card.id >= Service::kIds) {
            throw Error(Code::transport, "rank ", other,
                        " cannot take another stream communicator");
        }
        Member& member = members_[lengths.size()];
        member.id = card.id;
        lengths.push_back(card.address_length);
        places.push_back(card.place);
        all_on_streams_ = all_on_streams_ && card.place.multiprocessors > 0;
        if (own.trial.address != 0 && card.trial.address != 0 &&
            (other == rank || (card.place.node == own.place.node && settings().same_node))) {
            explain(attempt([&] {
                map(other, card.trial, 1);
                const CUdevice device = stream_->context()->device();
                member.same_gpu = peer::is_gpu(device, card.trial.slab.gpu);
                member.atomics = has_atomics_to(device, card.trial.slab.gpu);
                member.mapped = true;
            }));
        }
        ++other;
    }
    waiting_blocks_ = blocks_that_may_wait(places);
    learn_addresses(lengths);
    all_map_ = all_say(std::ranges::all_of(members_, &Member::mapped));
    on_one_gpu_ = all_map_ && std::ranges::all_of(members_, &Member::same_gpu);
    time_sliced_ = on_one_gpu_ && ranks > 1 && std::ranges::none_of(cards, &Card::spins);
}

void Group::learn_addresses(const std::vector<std::size_t>& lengths) {
    const std::size_t longest = std::ranges::max(lengths);
    Bytes own = service->address();
    own.resize(longest);
    Bytes all(longest * lengths.size());
    glue.gather(comm_, own.data(), all.data(), std::ssize(own));
    for (std::size_t i = 0; i < lengths.size(); ++i) {
        const std::byte* first = all.data() + i * longest;
        members_[i].remote = &service->remote({first, first + lengths[i]});
    }
}

bool Group::all_say(bool yes) const {
    return std::ranges::min(gather(static_cast<std::uint8_t>(yes))) != 0;
}

Stream& Group::stream() const {
    if (!stream_) {
        throw Error(Code::argument, "this rank has no CUDA stream in the communicator");
    }
    return *stream_;
}

void Group::require_all_on_streams() const {
    if (!all_on_streams_) {
        throw Error(
            Code::argument,
            "a collective can be queued only if every rank of the communicator has a CUDA stream");
    }
}

Action Group::send(Topic topic, int to, int tag, Range bytes) const {
    return {bytes, {tag_of(topic, member(to).id, rank, tag)}, member(to).remote};
}

// Only a message of the program's has wildcards.
Action Group::receive(Topic topic, int from, int tag, Range bytes) const {
    const std::uint64_t ignored = (from == UCXVMM_ANY ? kRankBits : 0) |
                                  (tag == UCXVMM_ANY && topic == Topic::message ? kTagBits : 0);
    return {bytes, {tag_of(topic, member(rank).id, from, tag) & ~ignored, ~ignored}};
}

}  // namespace ucxvmm::stream
