#pragma once

#include <cuda.h>

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "base/immovable.hpp"
#include "cuda/context.hpp"
#include "exec/program_cache.hpp"
#include "exec/scratch.hpp"
#include "exec/staging.hpp"
#include "exec/ticket.hpp"
#include "kernel/jobs.hpp"

namespace ucxvmm::exec {

using namespace kernel;

// Making writes visible beyond the GPU costs a microsecond, so it is done only where it may matter.
enum class Writes { own_memory, anywhere };

// Runs copies in one context, on a stream of its own. Copies that wait together share a launch.
class Engine : Immovable {
  public:
    explicit Engine(cuda::ContextPtr context);
    ~Engine();

    // Launches only when the batch is full. Copies in one batch run in no particular order.
    void enqueue(const Copy& copy, Writes writes, const TicketPtr& ticket, const Hold& hold);

    void launch();

    // Launches at once, after whatever was waiting.
    void reduce(const PlannedReduction& planned, Writes writes, const TicketPtr& ticket,
                const Hold& hold);

    // Finishes the tickets of completed launches, and launches what waits if the GPU is near idle.
    // Returns whether a launch has completed.
    bool progress();

    StagingPool& staging(Use use) { return use == Use::receiving ? receiving_ : sending_; }
    ScratchPool& scratch() { return scratch_; }
    [[nodiscard]] const cuda::ContextPtr& context() const { return context_; }

  private:
    // Apart from the engine, so that they are released if its construction fails half way.
    struct Handles : Immovable {
        explicit Handles(cuda::ContextPtr owner) : context(std::move(owner)) {}
        ~Handles();

        cuda::ContextPtr context;
        CUstream stream = nullptr;
        CUmodule module = nullptr;
    };

    struct Launch {
        std::uint64_t serial = 0;
        bool wrote_host = false;
        std::vector<TicketPtr> tickets;  // one for each job
        std::vector<Hold> holds;

        void finish(const Status& status);
    };

    std::int64_t program_for(const layout::NodePtr& node);
    [[nodiscard]] std::uint32_t blocks_for(std::uint64_t words) const;
    void admit(Writes writes, const TicketPtr& ticket, const Hold& hold);
    void submit(CUfunction kernel, std::uint32_t blocks, Signal& parameters, Launch& launch);
    template <int Capacity>
    void launch_batch(CUfunction kernel, std::span<const Job> jobs, Launch& launch);
    void launch_in_batches();
    void launch_listed();
    void thin_out();
    bool retire();
    void check_stream();
    void fail_all(const Status& status);

    cuda::ContextPtr context_;
    Handles handles_;
    ProgramCache programs_;
    StagingPool sending_;
    StagingPool receiving_;
    ScratchPool scratch_;
    CUfunction reduce_ = nullptr;
    CUfunction copy_one_ = nullptr;
    CUfunction copy_few_ = nullptr;
    CUfunction copy_many_ = nullptr;
    CUfunction copy_listed_ = nullptr;
    std::uint64_t resident_blocks_;

    std::vector<PlannedJob> planned_;
    std::vector<Job> jobs_;  // that are waiting
    cuda::DeviceMemory job_list_;
    Launch waiting_;
    std::list<Launch> running_;
    std::list<Launch> spare_;  // old ones, for their room
    std::uint64_t last_serial_ = 0;
    unsigned polls_ = 0;
    bool suspect_ = false;  // the last check of the stream failed
};

}  // namespace ucxvmm::exec
