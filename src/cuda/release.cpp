#include "cuda/release.hpp"

#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.hpp"

namespace ucxvmm::cuda {
namespace {

struct Task {
    ContextPtr context;
    std::function<void()> release;
};

// The thread lives only while there is work.
class Releaser {
  public:
    void add(Task task) {
        const std::lock_guard lock(mutex_);
        tasks_.push_back(std::move(task));
        if (!running_) {
            if (thread_.joinable()) {
                thread_.join();
            }
            thread_ = std::thread([this] { run(); });
            running_ = true;
        }
    }

    void finish() {
        std::thread last;
        {
            const std::lock_guard lock(mutex_);
            last = std::move(thread_);
        }
        if (last.joinable()) {
            last.join();
        }
    }

  private:
    void run() {
        for (Task task; take(task); task = {}) {
            attempt([&] {
                if (task.context->alive()) {
                    const Current current(task.context->handle());
                    task.release();
                }
            });
        }
    }

    bool take(Task& task) {
        const std::lock_guard lock(mutex_);
        running_ = !tasks_.empty();
        if (running_) {
            task = std::move(tasks_.front());
            tasks_.pop_front();
        }
        return running_;
    }

    std::mutex mutex_;
    std::deque<Task> tasks_;
    std::thread thread_;
    bool running_ = false;
};

// Never destroyed: the program may exit while the thread waits for a kernel.
Releaser& releaser() {
    static auto* const instance = new Releaser;
    return *instance;
}

}  // namespace

void release_later(ContextPtr context, std::function<void()> release) noexcept {
    attempt([&] { releaser().add({std::move(context), std::move(release)}); });
}

void finish_releases() {
    releaser().finish();
}

OwnedAddress::OwnedAddress(ContextPtr context, CUdeviceptr address, Release release)
    : context_(std::move(context)), address_(address), release_(release) {}

OwnedAddress::~OwnedAddress() {
    release_later(std::move(context_),
                  [address = address_, release = release_] { release(address); });
}

}  // namespace ucxvmm::cuda
