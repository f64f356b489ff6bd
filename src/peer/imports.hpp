#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>

#include "base/error.hpp"
#include "cuda/context.hpp"
#include "peer/exports.hpp"

namespace ucxvmm::peer {

using Import = std::shared_ptr<const cuda::OwnedAddress>;

// Peers' allocations, mapped into our contexts. A mapping closes when it has left the cache and
// the last transfer that holds it is over.
class Imports {
  public:
    static constexpr std::size_t kCapacity = 4096;

    explicit Imports(std::size_t capacity = kCapacity) : capacity_(capacity) {}

    // Throws if the memory cannot be mapped. A lasting failure is remembered.
    Import map(std::uint32_t peer, const Shared& shared, const cuda::ContextPtr& context);

    void forget(std::uint32_t peer, std::uint64_t id);

  private:
    using Key = std::tuple<std::uint32_t, std::uint64_t, cuda::ContextPtr>;

    struct Entry {
        Import import;
        Status failure;
        std::uint64_t last_use = 0;
    };

    std::size_t capacity_;
    std::map<Key, Entry> entries_;
    std::uint64_t clock_ = 0;
};

}  // namespace ucxvmm::peer
