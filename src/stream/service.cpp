#include "stream/service.hpp"

#include <atomic>
#include <chrono>

#include "base/log.hpp"
#include "layout/host_copy.hpp"
#include "link/chunk.hpp"

namespace ucxvmm::stream {
namespace {

using Clock = std::chrono::steady_clock;

// After this long without an event, a nap adds little to the time of a step.
constexpr std::chrono::milliseconds kSpinning{2};
constexpr std::chrono::microseconds kNap{50};
// With no task there are only connections to accept.
constexpr std::chrono::milliseconds kSleep{5};

ucxvmm_arrival arrival_of(const ucp_tag_recv_info_t& info) {
    return {static_cast<int>((info.sender_tag >> kRankShift) % kMostRanks),
            static_cast<int>(static_cast<std::uint32_t>(info.sender_tag)),
            static_cast<std::int64_t>(info.length)};
}

}  // namespace

Task::Task(std::shared_ptr<Service> service, std::vector<Action> actions, Gate* gate)
    : service_(std::move(service)),
      actions_(std::move(actions)),
      gate_(gate != nullptr ? *gate : own_gate_) {}

// One is under way only at shutdown, if the program has left a request active.
Task::~Task() {
    cancel();
    const std::lock_guard lock(service_->mutex_);
    if (pending_ != nullptr) {
        ucp_request_free(pending_);
    }
    unlink();
}

void Task::submit(Turns* turns) {
    Service::Lock lock(service_->mutex_);
    turns_ = turns;
    turn_ = turns != nullptr ? turns->given++ : 0;
    if (&gate_ == &own_gate_) {
        service_->advance(*this, lock);
    }
    service_->tasks_.push_back(*this);
    service_->wake_.notify_one();
}

void Task::cancel() {
    const std::lock_guard lock(service_->mutex_);
    if (pending_ != nullptr && actions_.at(next_ - 1).to == nullptr) {
        ucp_request_cancel(service_->worker_.get(), pending_);
    }
}

bool Task::done() const {
    return std::atomic_ref(gate_.done).load(std::memory_order_acquire) > 0;
}

Service::Service(int rank, ucp_config_t* config) : rank_(rank) {
    ucp_params_t wanted{};
    wanted.field_mask = UCP_PARAM_FIELD_FEATURES;
    wanted.features = UCP_FEATURE_TAG;
    ucp_context_h context = nullptr;
    link::status_of(ucp_init(&wanted, config, &context), "ucp_init").throw_if_failed();
    context_.reset(context);

    ucp_worker_params_t mode{};
    mode.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    mode.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    link::status_of(ucp_worker_create(context, &mode, &worker), "ucp_worker_create")
        .throw_if_failed();
    worker_.reset(worker);

    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    link::status_of(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address")
        .throw_if_failed();
    Writer(address_).put_raw({reinterpret_cast<const std::byte*>(address), length});
    ucp_worker_release_address(worker, address);

    thread_ = std::thread([this] {
        if (const Status status = attempt([this] { run(); }); !status.ok()) {
            fail(status.cause);
        }
    });
}

void Service::halt() {
    if (thread_.joinable()) {
        Lock lock(mutex_);
        halting_ = true;
        wake_.notify_one();
        lock.unlock();
        thread_.join();
    }
}

void Service::disconnect() {
    halt();
    worker_.reset();
    context_.reset();
}

void Service::fail(const std::string& cause) const {
    end_process(
        text("rank ", rank_, " ends, since work on a CUDA stream has failed: ", cause).c_str());
}

Remote& Service::remote(Bytes address) {
    const std::lock_guard lock(mutex_);
    return *remotes_.try_emplace(std::move(address)).first;
}

// They take turns, so that a message which nobody received is unlikely to find a later taker.
std::uint32_t Service::take_id() {
    const std::lock_guard lock(mutex_);
    for (std::uint32_t tries = 0; tries < kIds; ++tries) {
        last_id_ = (last_id_ + 1) % kIds;
        if (!ids_[last_id_]) {
            ids_[last_id_] = true;
            return last_id_;
        }
    }
    throw Error(Code::memory, "there are ", kIds,
                " communicators on CUDA streams, or in their graphs");
}

void Service::give_back(std::uint32_t id) {
    const std::lock_guard lock(mutex_);
    ids_[id] = false;
}

std::optional<ucxvmm_arrival> Service::probe(Pattern pattern, ucp_tag_message_h* claim) {
    const std::lock_guard lock(mutex_);
    ucp_worker_progress(worker_.get());
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h found =
        ucp_tag_probe_nb(worker_.get(), pattern.tag, pattern.mask, claim != nullptr ? 1 : 0, &info);
    if (claim != nullptr) {
        *claim = found;
    }
    return found != nullptr ? std::optional(arrival_of(info)) : std::nullopt;
}

void Service::watch(kernel::Board* board) {
    const std::lock_guard lock(mutex_);
    boards_.push_back(board);
}

void Service::unwatch(kernel::Board* board) {
    const std::lock_guard lock(mutex_);
    std::erase(boards_, board);
}

void Service::log_stalls() const {
    for (kernel::Board* board : boards_) {
        const std::atomic_ref word(board->stalled);
        if (const std::uint64_t stalled = word.load() != 0 ? word.exchange(0) : 0; stalled != 0) {
            const auto [rank, tag] = kernel::Awaited::from(stalled);
            warn_once(text("a CUDA stream of rank ", rank_, " has long been waiting for ",
                           rank == 0 ? "any rank" : text("rank ", rank - 1),
                           " of its communicator, ",
                           tag == kernel::Awaited::kCollective ? "in a collective"
                           : tag == kernel::Awaited::kAnyTag   ? "with any tag"
                                                               : text("with tag ", tag)));
        }
    }
}

ucp_ep_h Service::endpoint(Remote& remote) {
    if (remote.second == nullptr) {
        const auto on_broken = [](void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
            if (const auto* service = static_cast<Service*>(self); !service->halting_) {
                service->fail(link::status_of(status, "the connection to a peer").cause);
            }
        };
        ucp_ep_params_t parameters{};
        parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        parameters.address = reinterpret_cast<const ucp_address_t*>(remote.first.data());
        parameters.err_handler = {on_broken, this};
        if (const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &remote.second);
            status != UCS_OK) {
            fail(link::status_of(status, "ucp_ep_create").cause);
        }
    }
    return remote.second;
}

// A receive that completes at once would not say what it has received, in some releases.
void Service::post(Task& task, const Action& action) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    std::byte* data = layout::pointer_to(action.bytes.begin);
    const auto size = static_cast<std::size_t>(action.bytes.size());
    const auto [tag, mask] = action.pattern;
    if (action.to != nullptr) {
        task.pending_ = (action.synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
            endpoint(*action.to), data, size, tag, &parameters);
    } else {
        parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        task.pending_ =
            action.claim != nullptr
                ? ucp_tag_msg_recv_nbx(worker_.get(), data, size, action.claim, &parameters)
                : ucp_tag_recv_nbx(worker_.get(), data, size, tag, mask, &parameters);
    }
    if (UCS_PTR_IS_ERR(task.pending_)) {
        fail(link::status_of(UCS_PTR_STATUS(task.pending_), "a transfer").cause);
    }
}

bool Service::is_over(Task& task) const {
    if (task.pending_ == nullptr) {
        return true;
    }
    const Action& action = task.actions_[task.next_ - 1];
    ucp_tag_recv_info_t info{};
    const ucs_status_t status = action.to != nullptr
                                    ? ucp_request_check_status(task.pending_)
                                    : ucp_tag_recv_request_test(task.pending_, &info);
    if (status == UCS_INPROGRESS) {
        return false;
    }
    ucp_request_free(std::exchange(task.pending_, nullptr));
    const bool truncated = status == UCS_ERR_MESSAGE_TRUNCATED;
    if (status != UCS_OK && status != UCS_ERR_CANCELED && !truncated) {
        fail(link::status_of(status, "a transfer").cause);
    }
    if (action.to == nullptr) {
        task.arrival_ = arrival_of(info);
        task.arrival_.bytes = status == UCS_OK ? task.arrival_.bytes : 0;
        task.arrival_.truncated = truncated;
        task.arrival_.cancelled = status == UCS_ERR_CANCELED;
    }
    return true;
}

// Returns whether it has come any further. A function may take long, or a lock of MPICH's, so it
// runs without ours.
bool Service::advance(Task& task, Lock& lock) {
    const std::size_t before = task.next_;
    if (before == 0) {
        if (std::atomic_ref(task.gate_.started).load(std::memory_order_acquire) ==
                task.gate_.done ||
            (task.turns_ != nullptr && task.turns_->taken != task.turn_)) {
            return false;
        }
        if (task.turns_ != nullptr) {
            ++task.turns_->taken;
        }
    }
    while (is_over(task)) {
        if (task.next_ == task.actions_.size()) {
            task.next_ = 0;
            std::atomic_ref(task.gate_.done).fetch_add(1, std::memory_order_release);
            return true;
        }
        if (const Action& action = task.actions_[task.next_++]; action.function) {
            lock.unlock();
            action.function(task.arrival_);
            lock.lock();
        } else {
            post(task, action);
        }
    }
    return task.next_ != before;
}

void Service::run() {
    Clock::time_point last_event;
    for (Lock lock(mutex_); !halting_;) {
        bool event = ucp_worker_progress(worker_.get()) != 0;
        for (Task* task = tasks_.front(); task != nullptr;) {
            event = advance(*task, lock) || event;
            Task& last = *std::exchange(task, tasks_.after(*task));
            if ((last.turns_ != nullptr || &last.gate_ == &last.own_gate_) && last.done()) {
                last.unlink();
            }
        }
        log_stalls();
        const Clock::time_point now = Clock::now();
        last_event = event ? now : last_event;
        if (now - last_event < kSpinning) {
            lock.unlock();
            std::this_thread::yield();
            lock.lock();
        } else {
            wake_.wait_for(lock, tasks_.empty() ? kSleep : kNap);
        }
    }
}

}  // namespace ucxvmm::stream
