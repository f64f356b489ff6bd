#pragma once

#include <cuda.h>

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "base/immovable.hpp"
#include "cuda/context.hpp"
#include "exec/graph_cache.hpp"
#include "exec/job_table.hpp"
#include "exec/module.hpp"
#include "exec/program_cache.hpp"
#include "exec/scratch.hpp"
#include "exec/staging.hpp"
#include "exec/ticket.hpp"
#include "kernel/jobs.hpp"

namespace ucxvmm::exec {

using namespace kernel;

// Runs copies in one context, on a stream of its own. Copies that wait together share a launch.
class Engine : Immovable {
  public:
    explicit Engine(cuda::ContextPtr context);
    ~Engine();

    // Launches only when the batch is full. Copies in one batch run in no particular order.
    void enqueue(const Copy& copy, Writes writes, const TicketPtr& ticket, const Hold& hold);

    // Adds its jobs to a plan of this engine's.
    void prepare(const Copy& copy, Plan& plan);
    // The plan must last until the ticket is done.
    void enqueue(Plan& plan, const TicketPtr& ticket);

    void launch();

    // Launches at once, after whatever was waiting.
    void reduce(const PlannedReduction& planned, Writes writes, const TicketPtr& ticket,
                const Hold& hold);

    void allreduce(Allreduce job, Writes writes, const TicketPtr& ticket);

    // Finishes the tickets of completed launches, and launches what waits if the GPU is near idle.
    // Returns whether a launch has completed.
    bool progress();

    [[nodiscard]] bool busy() const { return !running_.empty(); }
    // What the flag will say when the oldest launch has ended.
    [[nodiscard]] std::uint64_t awaited() const { return running_.front().serial; }

    StagingPool& staging(Use use) { return use == Use::receiving ? receiving_ : sending_; }
    ScratchPool& scratch() { return scratch_; }
    [[nodiscard]] const cuda::ContextPtr& context() const { return context_; }

  private:
    struct Launch {
        std::uint64_t serial = 0;
        bool wrote_host = false;
        std::vector<TicketPtr> tickets;
        std::vector<Hold> holds;
        std::vector<Hold> uploaded;

        void finish(const Status& status);
    };

    std::int64_t program_for(const layout::NodePtr& node, std::vector<Hold>& holds);
    Job link(const PlannedJob& planned, std::vector<Hold>& holds);
    [[nodiscard]] std::uint32_t blocks_for(std::uint64_t words) const;
    [[nodiscard]] std::uint32_t number_blocks(std::span<ReadyJob* const> jobs,
                                              std::span<std::uint32_t> ends) const;
    void admit(Writes writes, const TicketPtr& ticket, const Hold& hold);
    void add(ReadyJob& job);
    void submit(CUfunction kernel, std::uint32_t blocks, Signal& parameters, std::size_t used,
                Launch& launch);
    template <int Capacity>
    void launch_batch(CUfunction kernel, std::span<ReadyJob* const> jobs, Launch& launch);
    void launch_in_batches();
    void launch_listed();
    bool retire();
    void check_stream();
    void fail_all(const Status& status);

    cuda::ContextPtr context_;
    Module module_;
    Uploader uploader_;
    GraphCache graphs_;
    ProgramCache programs_;
    StagingPool sending_;
    StagingPool receiving_;
    ScratchPool scratch_;
    CUfunction reduce_ = module_.function("ucxvmm_reduce");
    CUfunction allreduce_ = module_.function("ucxvmm_allreduce");
    CUfunction copy_one_ = module_.function("ucxvmm_copy_one");
    CUfunction copy_few_ = module_.function("ucxvmm_copy_few");
    CUfunction copy_many_ = module_.function("ucxvmm_copy_many");
    CUfunction copy_listed_ = module_.function("ucxvmm_copy_listed");
    std::uint64_t resident_blocks_;

    std::vector<PlannedJob> planned_;
    std::vector<ReadyJob*> jobs_;     // that are waiting
    std::vector<ReadyJob> own_jobs_;  // those of them that belong to no plan
    JobTable table_;
    Launch waiting_;
    std::list<Launch> running_;
    std::list<Launch> spare_;  // old ones, for their room
    std::uint64_t last_serial_ = 0;
    unsigned polls_ = 0;
    bool suspect_ = false;  // the last check of the stream failed
};

}  // namespace ucxvmm::exec
