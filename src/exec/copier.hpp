#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/immovable.hpp"
#include "exec/engine.hpp"
#include "exec/staging.hpp"
#include "memory/classify.hpp"

namespace ucxvmm::exec {

using memory::Buffer;

// Part of a sender's buffer as one context sees it, with whatever keeps it mapped there.
struct Source {
    layout::Layout layout;
    Range window;
    Range stream;
    Hold hold;

    // Takes in the next one, which has the same hold, if it follows without a hole. A kernel keeps
    // within the window, and so meets no hole whatever the layout says.
    bool absorb(const Source& next);
};

// Moves bytes between buffers of any kinds, leaving each segment to its own context's engine and
// the rest to the CPU. Thread safe. The calls that take a ticket only start the work, and report
// failure through the ticket; progress() completes it.
class Copier : Immovable {
  public:
    static std::int64_t device_slab_bytes();

    // For a buffer that touches a GPU, and that has a sole context if the lease is to be on the
    // device. Nothing if the pool has no room for now.
    std::optional<Lease> try_claim(Use use, bool on_device, const Claim& claim,
                                   const Buffer& buffer);
    std::optional<Lease> try_lease_eager(std::int64_t size, const Buffer& buffer);

    void pack(const Buffer& from, std::int64_t position, const Lease& to, const TicketPtr& ticket);
    void unpack(const Lease& from, const Buffer& to, std::int64_t position,
                const TicketPtr& ticket);
    // From any host memory, which is free again on return.
    void unpack(std::span<const std::byte> from, const Buffer& to, std::int64_t position,
                const TicketPtr& ticket);

    // The context whose kernels reach all of the buffer, or null if there is none.
    cuda::ContextPtr sole_context(const Buffer& buffer);

    // Layout to layout, into a buffer that has a sole context.
    void transfer(std::span<const Source> from, const Buffer& to, const TicketPtr& ticket);

    // Between any two buffers. Returns when the bytes are there.
    void copy(const Buffer& from, std::int64_t from_position, const Buffer& to,
              std::int64_t to_position, std::int64_t bytes);

    // Computes in all of `to`, and returns when it is done. False, with nothing done, if no one
    // context reaches all of `to`. The operands may be in any memory.
    bool reduce(Arithmetic how, const Buffer& to, Operands operands);

    // Memory beside a buffer that has a sole context. Throws if there is none to be had.
    Lease scratch(std::int64_t size, const Buffer& near);

    // Starts what is waiting, though a larger batch might have formed.
    void launch();
    // Returns whether some work has ended.
    bool progress();

    // Makes the releases that were put off, in each context that is idle.
    void tidy();
    // Makes them now, in each context that still has a small allocation of a peer's open.
    void clear_the_way();

  private:
    // Addresses that one engine handles.
    struct Share {
        Engine* engine;
        Range window;
        Range stream;
    };

    static StagingPool pinned(Use use) {
        return StagingPool(pinned_share(settings().pinned_staging, use));
    }

    Engine& engine_for(const memory::Mapping& mapping);
    std::vector<Share> shares_of(const Buffer& buffer);
    Engine* sole_engine(const Buffer& buffer);
    std::optional<Lease> lease(Use use, std::int64_t size, const Buffer& buffer);
    Lease wait_for_lease(std::int64_t size, const Buffer& buffer);

    enum class Direction { pack, unpack };
    void stage(Direction direction, const Buffer& buffer, std::int64_t position, const Lease& lease,
               const TicketPtr& ticket);
    void bounce(const Buffer& from, std::int64_t from_position, const Buffer& to,
                std::int64_t to_position, std::int64_t bytes, const TicketPtr& ticket);
    void reduce_staged(Arithmetic how, const Buffer& to, const Buffer& others,
                       std::int64_t position, const TicketPtr& ticket);
    bool step();
    void wait(const Ticket& ticket);

    template <class Work>
    void start(const TicketPtr& ticket, Work work);

    std::mutex mutex_;
    std::array<StagingPool, 4> pinned_{pinned(Use::sending), pinned(Use::receiving),
                                       pinned(Use::eager), pinned(Use::local)};
    std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace ucxvmm::exec
