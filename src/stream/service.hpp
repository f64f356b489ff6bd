// The thread that moves host memory for the streams, since nobody is inside MPI while the program
// waits for one. It has a UCP context to itself, and never calls CUDA: the program's thread may be
// blocked in the driver, behind a kernel that waits for this one.
#pragma once

#include <ucp/api/ucp.h>

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/bytes.hpp"
#include "base/list.hpp"
#include "kernel/stream_job.hpp"
#include "layout/layout.hpp"
#include "ucxvmm/netmod_streams.h"

namespace ucxvmm::stream {

class Service;

// Another rank's worker: its address, and the endpoint once there is one.
using Remote = std::pair<const Bytes, ucp_ep_h>;

// The low half of a tag is MPI's, and the sender's rank comes next.
inline constexpr unsigned kRankShift = 32;
inline constexpr int kMostRanks = 1 << 16;

struct Pattern {
    std::uint64_t tag = 0;
    std::uint64_t mask = 0;
};

// A send if it has a destination, work for the CPU if it has a function, and otherwise a receive.
// The function is told of the last receive.
struct Action {
    layout::Range bytes;
    Pattern pattern;
    Remote* to = nullptr;
    bool synchronous = false;
    ucp_tag_message_h claim = nullptr;
    std::function<void(const ucxvmm_arrival&)> function;
};

// How often a stream has asked for a task, and how often it has been done.
struct Gate {
    std::uint64_t started = 0;
    std::uint64_t done = 0;
};

// Tasks that run once begin in the order of their stream, which is MPI's order of matching.
struct Turns {
    std::uint64_t given = 0;
    std::uint64_t taken = 0;
};

// Actions that run one after another.
class Task : public ListNode<>, Immovable {
  public:
    // Without a gate, it runs once, and begins as it is submitted.
    Task(std::shared_ptr<Service> service, std::vector<Action> actions, Gate* gate = nullptr);
    ~Task();

    // With turns it runs once, and otherwise whenever its gate says.
    void submit(Turns* turns = nullptr);
    // For a receive that has no match yet.
    void cancel();

    [[nodiscard]] bool done() const;
    // Valid once done.
    [[nodiscard]] const ucxvmm_arrival& arrival() const { return arrival_; }

  private:
    friend Service;

    std::shared_ptr<Service> service_;
    std::vector<Action> actions_;
    Gate own_gate_{1};
    Gate& gate_;
    Turns* turns_ = nullptr;
    std::uint64_t turn_ = 0;
    std::size_t next_ = 0;  // action; 0 between runs
    void* pending_ = nullptr;
    ucxvmm_arrival arrival_{};
};

class Service : Immovable {
  public:
    Service(int rank, ucp_config_t* config);
    ~Service() { halt(); }

    [[nodiscard]] const Bytes& address() const { return address_; }
    Remote& remote(Bytes address);

    // A number for a communicator, which is part of the tags that it receives.
    static constexpr std::uint32_t kIds = 1U << 13U;
    std::uint32_t take_id();
    void give_back(std::uint32_t id);

    std::optional<ucxvmm_arrival> probe(Pattern pattern, ucp_tag_message_h* claim);

    // Logs the waits that a stream's kernels report.
    void watch(kernel::Board* board);
    void unwatch(kernel::Board* board);

    // For where a stream would wait for ever. Ends the process.
    [[noreturn]] void fail(const std::string& cause) const;

    // From now on a peer may be gone.
    void halt();
    // Ends the UCP context, though a graph may keep this object.
    void disconnect();

  private:
    friend Task;
    using Lock = std::unique_lock<std::mutex>;

    void run();
    bool advance(Task& task, Lock& lock);
    void post(Task& task, const Action& action);
    bool is_over(Task& task) const;
    ucp_ep_h endpoint(Remote& remote);
    void log_stalls() const;

    int rank_;
    std::unique_ptr<ucp_context, void (*)(ucp_context_h)> context_{nullptr, ucp_cleanup};
    std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, ucp_worker_destroy};
    Bytes address_;

    std::mutex mutex_;
    std::condition_variable wake_;
    std::map<Bytes, ucp_ep_h> remotes_;
    std::vector<bool> ids_ = std::vector<bool>(kIds);
    std::uint32_t last_id_ = 0;
    List<Task> tasks_;
    std::vector<kernel::Board*> boards_;
    bool halting_ = false;
    std::thread thread_;
};

}  // namespace ucxvmm::stream
