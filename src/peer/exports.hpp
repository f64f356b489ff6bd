#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "memory/mapping.hpp"

namespace ucxvmm::peer {

// What a peer needs to map one of our allocations.
struct Shared {
    std::uint64_t id;
    memory::Range addresses;
    CUipcMemHandle handle;
};

// A peer's mapping keeps our memory in being after we free it, so the peer must be told.
struct Revocation {
    std::uint32_t peer;
    std::uint64_t id;
};

// The allocations that peers have been offered. Nothing hooks cudaFree: an entry is good for as
// long as the driver gives the same buffer id for its address.
class Exports {
  public:
    static constexpr std::size_t kCapacity = 1024;

    explicit Exports(std::size_t capacity = kCapacity) : capacity_(capacity) {}

    // The entry is not evicted while the result is held.
    std::shared_ptr<const Shared> share(const memory::Mapping& mapping, std::uint32_t peer);

    // Drops the entries whose memory has been freed.
    void check();

    std::vector<Revocation> take_revocations();

    [[nodiscard]] std::size_t size() const { return entries_.size(); }

  private:
    struct Entry {
        std::shared_ptr<const Shared> shared;
        std::set<std::uint32_t> peers;
        std::uint64_t last_use = 0;
    };

    std::size_t capacity_;
    std::map<std::uint64_t, Entry> entries_;
    std::vector<Revocation> revocations_;
    std::uint64_t clock_ = 0;

    void revoke(const Entry& entry);
};

}  // namespace ucxvmm::peer
