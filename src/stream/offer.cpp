#include "stream/offer.hpp"

#include <random>

#include "base/bytes.hpp"

namespace ucxvmm::stream {

Offer offer(const Block& block) {
    const memory::Mapping mapping = memory::mapping_at(block.address);
    std::random_device random;
    return {block.address, std::uniform_int_distribution<std::uint64_t>()(random),
            *peer::Exports().share({&mapping, 1}, 0).front()};
}

Block Mapper::map(int rank, const Offer& offered, std::int64_t size) {
    const peer::Shared& slab = offered.slab;
    Reader::require(slab.reservation.empty() && slab.addresses.contains(offered.address) &&
                    size <= slab.addresses.end - offered.address);
    if (rank == own_rank_) {
        return {offered.address, nullptr};
    }
    // An arena that takes a new slab has freed those that were empty. Ids only grow.
    std::set<std::uint64_t>& ids = ids_[rank];
    if (!ids.empty() && slab.id > *ids.rbegin()) {
        for (const std::uint64_t id : std::exchange(ids, {})) {
            imports_.forget(static_cast<std::uint32_t>(rank), id);
        }
    }
    ids.insert(slab.id);
    const peer::Import mapped =
        imports_.map(static_cast<std::uint32_t>(rank), slab, context_).value_or(peer::Import{});
    return {mapped.address + (offered.address - slab.addresses.begin), mapped.hold};
}

}  // namespace ucxvmm::stream
