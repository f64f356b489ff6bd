#include "exec/engine.hpp"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <utility>

#include "base/trace.hpp"
#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"

// The fat binary of kernels.cu.
extern "C" const unsigned long long embedded_copy_kernels[];  // NOLINT(modernize-avoid-c-arrays)

namespace ucxvmm::exec {
namespace {

// Matches the kernels' launch bounds.
constexpr std::uint64_t kBlocksPerMultiprocessor = 4;
// One running and one queued behind it keep the GPU busy. Holding back more lets a batch grow.
constexpr std::size_t kLaunchesAhead = 2;
// A kernel that faults never writes its flag. Asking the driver is slow, so it is done rarely.
constexpr unsigned kPollsPerQuery = 1U << 14U;

constexpr const char* kEnded = "the buffer's CUDA context ended during the transfer";

// Gives each job its run of blocks, and returns how many there are.
std::uint32_t number_blocks(std::span<const Job> jobs, std::span<std::uint32_t> ends) {
    std::uint32_t blocks = 0;
    for (std::size_t i = 0; i < ends.size(); ++i) {
        ends[i] = blocks += i < jobs.size() ? jobs[i].blocks : 0;
    }
    return blocks;
}

}  // namespace

Engine::Handles::~Handles() {
    context->release_later(0, [stream = stream, module = module] {
        if (stream != nullptr) {
            cuda::driver().cuStreamDestroy(stream);
        }
        if (module != nullptr) {
            cuda::driver().cuModuleUnload(module);
        }
    });
}

void Engine::Launch::finish(const Status& status) {
    wrote_host = false;
    holds.clear();
    for (const TicketPtr& ticket : tickets) {
        ticket->record(status);
        ticket->finish_job();
    }
    tickets.clear();
}

Engine::Engine(cuda::ContextPtr context)
    : context_(std::move(context)),
      handles_(context_),
      programs_(context_),
      sending_(device_share(settings().device_staging, Use::sending), context_),
      receiving_(device_share(settings().device_staging, Use::receiving), context_),
      scratch_(settings().device_staging, context_),
      resident_blocks_(kBlocksPerMultiprocessor * static_cast<std::uint64_t>(context_->attribute(
                                                      CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT))) {
    jobs_.reserve(kListedJobs);  // so that a job which has been admitted is sure of its place
    const cuda::Current current(context_->handle());
    // A peer may be waiting, so our kernels go ahead of the program's wherever the GPU can choose.
    int lowest = 0;
    int highest = 0;
    UCXVMM_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest);
    UCXVMM_CUDA(cuStreamCreateWithPriority, &handles_.stream, CU_STREAM_NON_BLOCKING, highest);
    UCXVMM_CUDA(cuModuleLoadData, &handles_.module, embedded_copy_kernels);
    UCXVMM_CUDA(cuModuleGetFunction, &copy_one_, handles_.module, "ucxvmm_copy_one");
    UCXVMM_CUDA(cuModuleGetFunction, &copy_few_, handles_.module, "ucxvmm_copy_few");
    UCXVMM_CUDA(cuModuleGetFunction, &copy_many_, handles_.module, "ucxvmm_copy_many");
    UCXVMM_CUDA(cuModuleGetFunction, &copy_listed_, handles_.module, "ucxvmm_copy_listed");
    UCXVMM_CUDA(cuModuleGetFunction, &reduce_, handles_.module, "ucxvmm_reduce");
}

Engine::~Engine() {
    if (!running_.empty() || !jobs_.empty()) {  // the cause takes memory, which may have run out
        fail_all({Code::cuda, kEnded});
    }
}

std::int64_t Engine::program_for(const layout::NodePtr& node) {
    if (!node) {
        return 0;
    }
    waiting_.holds.push_back(node);
    return programs_.address_of(node, handles_.stream);
}

std::uint32_t Engine::blocks_for(std::uint64_t words) const {
    return static_cast<std::uint32_t>(
        std::min((words + kThreads - 1) / kThreads, resident_blocks_));
}

// If this throws, the ticket is as it was.
void Engine::admit(Writes writes, const TicketPtr& ticket, const Hold& hold) {
    waiting_.wrote_host = waiting_.wrote_host || writes == Writes::anywhere;
    waiting_.holds.push_back(hold);
    waiting_.tickets.push_back(ticket);
    ticket->add_job();
}

void Engine::enqueue(const Copy& copy, Writes writes, const TicketPtr& ticket, const Hold& hold) {
    planned_.clear();
    plan(copy, planned_);
    for (PlannedJob& planned : planned_) {
        Job& job = planned.job;
        job.from.program = program_for(planned.from_program);
        job.to.program = program_for(planned.to_program);
        job.blocks = blocks_for(job.words);
        job.parallel = parallel(job.from, job.to);
        admit(writes, ticket, hold);
        jobs_.push_back(job);
        if (jobs_.size() == kListedJobs) {
            launch();
        }
    }
    planned_.clear();
}

template <int Capacity>
void Engine::launch_batch(CUfunction kernel, std::span<const Job> jobs, Launch& launch) {
    Batch<Capacity> batch;  // NOLINT(*-member-init): no block looks past the last job
    std::copy(jobs.begin(), jobs.end(), batch.jobs);
    submit(kernel, number_blocks(jobs, batch.end_block), batch.signal, launch);
}

// Each has its own tickets, since one may fail while the others run.
void Engine::launch_in_batches() {
    while (jobs_.size() > kBatchJobs) {
        const auto tickets = std::span(waiting_.tickets).last(kBatchJobs);
        Launch last{0, waiting_.wrote_host, {tickets.begin(), tickets.end()}, waiting_.holds};
        launch_batch<kBatchJobs>(copy_many_, std::span(jobs_).last(kBatchJobs), last);
        jobs_.resize(jobs_.size() - kBatchJobs);
        waiting_.tickets.resize(jobs_.size());
    }
    launch_batch<kBatchJobs>(copy_many_, jobs_, waiting_);
}

// Launches run one after another, so they can all use the same list.
void Engine::launch_listed() {
    ListedBatch batch{};
    const std::uint32_t blocks = number_blocks(jobs_, batch.end_block);
    const Status status = attempt([&] {
        const cuda::Current current(context_->handle());
        if (!job_list_) {
            job_list_ = cuda::allocate(context_, kListedJobs * sizeof(Job));
        }
        batch.jobs = static_cast<std::int64_t>(job_list_->get());
        UCXVMM_CUDA(cuMemcpyHtoDAsync, job_list_->get(), jobs_.data(), jobs_.size() * sizeof(Job),
                    handles_.stream);
    });
    if (status.ok()) {
        submit(copy_listed_, blocks, batch.signal, waiting_);
    } else {
        waiting_.finish(attempt([&] { launch_in_batches(); }));
    }
}

// Once the GPU is full, more blocks only add to the cost of starting and ending them.
void Engine::thin_out() {
    std::uint64_t blocks = 0;
    for (const Job& job : jobs_) {
        blocks += job.blocks;
    }
    if (blocks > resident_blocks_) {
        for (Job& job : jobs_) {
            job.blocks = blocks_for((job.words + kWordsInFlight - 1) / kWordsInFlight);
        }
    }
}

void Engine::launch() {
    if (jobs_.empty()) {
        return;
    }
    thin_out();
    if (jobs_.size() == 1) {
        launch_batch<1>(copy_one_, jobs_, waiting_);
    } else if (jobs_.size() <= kFewJobs) {
        launch_batch<kFewJobs>(copy_few_, jobs_, waiting_);
    } else if (jobs_.size() <= kBatchJobs) {
        launch_batch<kBatchJobs>(copy_many_, jobs_, waiting_);
    } else {
        launch_listed();
    }
    jobs_.clear();
}

void Engine::reduce(const PlannedReduction& planned, Writes writes, const TicketPtr& ticket,
                    const Hold& hold) {
    launch();
    Reduction reduction = planned.reduction;
    reduction.to.program = program_for(planned.program);
    reduction.blocks = blocks_for((reduction.bytes + reduction.word - 1) / reduction.word);
    admit(writes, ticket, hold);
    submit(reduce_, reduction.blocks, reduction.signal, waiting_);
}

// The parameters of every kernel begin with its signal.
void Engine::submit(CUfunction kernel, std::uint32_t blocks, Signal& parameters, Launch& launch) {
    const Trace trace("engine", "launch");
    launch.serial = ++last_serial_;
    parameters = {layout::address_of(context_->flag()), launch.serial, launch.wrote_host ? 1U : 0U};
    const Status status = attempt([&] {
        if (spare_.empty()) {  // nothing may fail once the kernel runs
            spare_.emplace_back();
        }
        void* all = &parameters;
        const cuda::Current current(context_->handle());
        UCXVMM_CUDA(cuLaunchKernel, kernel, blocks, 1, 1, kThreads, 1, 1, 0, handles_.stream, &all,
                    nullptr);
    });
    if (!status.ok()) {
        launch.finish(status);
        return;
    }
    std::bitset<kRouteNames.size()> counted;
    for (const TicketPtr& ticket : launch.tickets) {
        const auto route = static_cast<std::size_t>(ticket->route());
        if (!counted[route]) {
            counted[route] = true;
            count_launch(ticket->route());
        }
    }
    running_.splice(running_.end(), spare_, spare_.begin());
    std::swap(running_.back(), launch);
}

bool Engine::retire() {
    const std::size_t before = running_.size();
    const std::uint64_t finished =
        std::atomic_ref(*context_->flag()).load(std::memory_order_acquire);
    while (!running_.empty() && running_.front().serial <= finished) {
        running_.front().finish({});
        if (spare_.size() > kLaunchesAhead) {
            spare_.pop_back();
        }
        spare_.splice(spare_.begin(), running_, running_.begin());
        polls_ = 0;
        suspect_ = false;
    }
    return running_.size() < before;
}

void Engine::check_stream() {
    const Status status = attempt([&] {
        if (!context_->alive()) {
            throw Error(Code::cuda, kEnded);
        }
        const cuda::Current current(context_->handle());
        if (const CUresult result = cuda::driver().cuStreamQuery(handles_.stream);
            result != CUDA_ERROR_NOT_READY) {
            cuda::check(result, "a kernel in the buffer's context");
        }
    });
    // A kernel's fault lasts. After a failure that does not, the kernel may still be running.
    if (std::exchange(suspect_, !status.ok()) && suspect_) {
        retire();
        fail_all(status);
    }
}

void Engine::fail_all(const Status& status) {
    suspect_ = false;
    for (Launch& launch : running_) {
        launch.finish(status);
    }
    running_.clear();
    jobs_.clear();
    waiting_.finish(status);
}

bool Engine::progress() {
    const bool finished = retire();
    if (running_.size() < kLaunchesAhead) {
        launch();
    }
    if (!running_.empty() && ++polls_ % kPollsPerQuery == 0) {
        check_stream();
    }
    return finished;
}

}  // namespace ucxvmm::exec
