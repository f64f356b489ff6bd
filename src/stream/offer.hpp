// Blocks of our device memory that the kernels of a peer on this node write.
#pragma once

#include <map>
#include <set>

#include "peer/imports.hpp"
#include "stream/arena.hpp"

namespace ucxvmm::stream {

struct Offer {
    std::int64_t address = 0;  // 0 if there is none
    std::uint64_t base = 0;    // of its flags
    peer::Shared slab{};
};

Offer offer(const Block& block);

// Keeps the slabs of a communicator's peers mapped, since closing one is put off while a graph
// lives.
class Mapper {
  public:
    Mapper(int own_rank, cuda::ContextPtr context)
        : own_rank_(own_rank), context_(std::move(context)) {}

    // Throws if it cannot be mapped.
    Block map(int rank, const Offer& offered, std::int64_t size);

  private:
    int own_rank_;
    cuda::ContextPtr context_;
    peer::Imports imports_{peer::Imports::kCapacity, peer::Imports::Room::always};
    std::map<int, std::set<std::uint64_t>> ids_;  // by rank
};

}  // namespace ucxvmm::stream
