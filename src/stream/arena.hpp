#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "cuda/context.hpp"
#include "exec/ticket.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::stream {

using exec::Hold;
using layout::Range;

// Memory that returns to its arena when the last copy of the hold is gone, on whichever thread.
struct Block {
    std::int64_t address = 0;
    Hold hold;
};

// Keeps the memory that it has taken from the driver, since giving it back waits for every kernel.
// Blocks come in any size, and are never waited for.
class Arena : Immovable {
  public:
    enum class Where { device, pinned };

    // Every block begins at a multiple of this.
    static constexpr std::int64_t kAlignment = 256;

    Arena(cuda::ContextPtr context, Where where) : context_(std::move(context)), where_(where) {}

    // Throws if there is none to be had.
    Block take(std::int64_t size);

  private:
    struct Slab : Immovable {
        ~Slab();

        cuda::ContextPtr context;
        Hold memory;
        Range addresses;
        std::mutex mutex;
        std::map<std::int64_t, std::int64_t> free;  // the end of each run, by its start

        void give_back(Range range);
    };

    static Block take_from(const std::shared_ptr<Slab>& slab, std::int64_t size);

    cuda::ContextPtr context_;
    Where where_;
    std::list<std::shared_ptr<Slab>> slabs_;
};

constexpr std::int64_t round_up(std::int64_t size, std::int64_t unit) {
    return (size + unit - 1) / unit * unit;
}

}  // namespace ucxvmm::stream
