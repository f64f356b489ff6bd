// One of the program's CUDA streams: our kernels on it, and what must last until they have run.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "exec/copier.hpp"
#include "exec/graph_cache.hpp"
#include "stream/arena.hpp"
#include "stream/service.hpp"

namespace ucxvmm::stream {

enum class Kernel { start, wait, allreduce };

struct Launch {
    Kernel kernel;
    std::uint32_t blocks;
    // Whether its blocks count themselves as they end. A start leaves that to its wait.
    bool reports;
    std::uint32_t threads = kernel::kThreads;
};

// What a stream takes from the driver. A later stream takes it over if it cannot be given back.
struct Supplies : Immovable {
    // Loads all of the library's kernels, which later would wait behind one that waits for a peer.
    Supplies(cuda::ContextPtr its_context, std::uint16_t its_number);

    const cuda::ContextPtr context;
    const std::uint16_t number;  // which no other of the process has
    Arena device;
    Arena pinned;
    Arena ordered;
    exec::Module module;
    exec::GraphCache repeated;
};

// The one that owns the memory of the stream's kernels.
cuda::ContextPtr context_behind(CUstream stream, exec::Copier& copier);

class Stream final : cuda::Waiter, public std::enable_shared_from_this<Stream>, Immovable {
    std::shared_ptr<Supplies> supplies_;
    cuda::ContextPtr context_;

  public:
    Stream(CUstream handle, std::shared_ptr<Supplies> supplies, std::shared_ptr<Service> service);
    ~Stream();

    // One MPI call's use of the stream.
    class Call : Immovable {
      public:
        explicit Call(Stream& its_stream);

        [[nodiscard]] bool captured() const { return graph_ != nullptr; }

        // The caller fills in the frame's `system_scope`.
        template <class Parameters>
        void launch(const Launch& shape, Parameters parameters) const {
            static_assert(offsetof(Parameters, frame) == 0);
            launch(shape, parameters.frame, sizeof(parameters));
        }
        // Holds the stream, with no kernel, until a semaphore is no longer below 0.
        void await(std::int64_t semaphore) const;
        // Device memory that holds these bytes by the time of the next launch.
        [[nodiscard]] Block upload(const std::function<Bytes(std::int64_t address)>& make,
                                   std::int64_t size) const;
        // For as long as the graph lives. Only for a call that is captured.
        void keep_in_graph(Hold hold) const;

        Stream& stream;

      private:
        void launch(const Launch& shape, kernel::Frame& frame, std::size_t size) const;

        cuda::Current current_;
        CUgraph graph_;
    };

    // Device memory that holds these bytes on return. It may wait for the kernels that are running.
    Block upload(const Bytes& bytes);
    Block zeros(std::int64_t size);

    // Keeps something until all that has been launched has ended.
    void retire(Hold hold) { retire(std::move(hold), launched_ + (unreported_ ? 1 : 0)); }
    // Drops what is no longer needed. Any thread may call it. Unless `thoroughly`, it asks the GPU
    // only when much is waiting.
    void tidy(bool thoroughly);
    // If much memory waits to be released, takes the time to learn whether our kernels have ended.
    void release_large() const;
    // Whether all has ended that was launched outside graphs, or never will.
    [[nodiscard]] bool idle() const;
    // At shutdown: drops all that is retired.
    void abandon();
    // After a failure, for what a peer or the service may touch at any time.
    void keep_for_good(Hold hold) { kept_.push_back(std::move(hold)); }

    // Throws unless our kernels reach a buffer's GPU memory.
    void require_reach(const memory::Buffer& buffer) const;
    // Given that, whether they reach all of it.
    [[nodiscard]] bool reaches(const memory::Buffer& buffer) const;

    [[nodiscard]] const cuda::ContextPtr& context() const { return context_; }
    [[nodiscard]] std::uint16_t number() const { return supplies_->number; }
    [[nodiscard]] bool has_graphs() const { return graphs_ > 0; }

    Arena& device;
    Arena& pinned;
    // Touched only in the order of the stream, so a block may return once its last use is queued.
    Arena& ordered;
    Turns turns;
    const std::uint32_t multiprocessors;
    const CUuuid gpu;

  private:
    void retire(Hold hold, std::uint64_t serial);
    void upload_now(std::int64_t to, const Bytes& bytes) const;
    [[nodiscard]] std::uint64_t finished() const;
    // Brings that up to date, if it takes no time to speak of. False if the GPU has failed.
    bool refresh() const;  // NOLINT(modernize-use-nodiscard)
    [[nodiscard]] bool may_be_waiting() const override;

    CUstream handle_;
    std::thread::id maker_ = std::this_thread::get_id();
    CUcontext own_context_;  // a green context differs from the one that owns its memory
    std::shared_ptr<Service> service_;
    const exec::Module& module_;
    std::array<CUfunction, 3> kernels_;
    Block board_;
    Block finished_;  // see kernel::Frame
    std::vector<Hold> kept_;

    std::atomic<std::uint64_t> launched_ = 0;  // blocks, of those that report
    std::atomic<bool> unreported_ = false;     // whether another has followed them
    std::atomic<int> graphs_ = 0;
    std::mutex mutex_;  // for the next two
    std::deque<std::pair<std::uint64_t, Hold>> retired_;
    std::vector<Hold> from_graphs_;
};

}  // namespace ucxvmm::stream
