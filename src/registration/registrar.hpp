#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/immovable.hpp"
#include "registration/plan.hpp"

namespace ucxvmm::registration {

// Registered for as long as it is held.
using Handle = std::shared_ptr<ucp_mem>;

// Carries out a plan, with the right context current. Throws on failure.
using Mapper = std::function<Handle(const Plan&)>;

Mapper ucx_mapper(ucp_context_h context, const Abilities& abilities);

// The mappings under a range of addresses, in order. Throws if any byte is in a hole.
std::vector<memory::Mapping> mappings_under(Range request);

// Plans and registers, with no cache.
Handle register_once(Range request, const Abilities& abilities, const Mapper& mapper);

// Keeps registrations of GPU memory, each good for as long as its buffer ids are. Thread safe.
class Registrar : Immovable {
  public:
    static constexpr std::size_t kCapacity = 1024;
    static constexpr std::int64_t kBudget = std::int64_t{32} << 30;

    Registrar(const Abilities& abilities, Mapper mapper, std::size_t capacity = kCapacity)
        : abilities_(abilities), mapper_(std::move(mapper)), capacity_(capacity) {}

    // Throws if the range cannot be registered. It is then tried again, ever more rarely.
    Handle cover(Range request);

    // Lets go of what has been freed, since a registration keeps memory in being.
    void check();

    // Before the UCP context ends.
    void clear();

    [[nodiscard]] const Abilities& abilities() const { return abilities_; }
    [[nodiscard]] std::size_t size();

  private:
    struct Entry {
        Range range;
        std::vector<memory::Mapping> mappings;
        Handle handle;
        Status failure;
        std::uint64_t last_use = 0;
        std::uint64_t refusals = 0;

        [[nodiscard]] bool current(Range part) const;
    };

    using Entries = std::map<std::int64_t, Entry>;  // by the start of their range

    Entry& add(Range request, std::uint64_t refusals);
    [[nodiscard]] std::int64_t bytes() const;
    bool evict_one();

    Abilities abilities_;
    Mapper mapper_;
    std::size_t capacity_;
    std::int64_t budget_ = kBudget;
    std::mutex mutex_;
    Entries entries_;
    std::uint64_t clock_ = 0;
};

}  // namespace ucxvmm::registration
