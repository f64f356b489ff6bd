#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

namespace ucxvmm::check {

// Ends the process, and so the job, when a step takes too long. It is a thread, since the step may
// be stuck inside the driver.
class Watchdog {
  public:
    void watch(const std::string& step, std::chrono::seconds limit) {
        const std::lock_guard lock(mutex_);
        step_ = step;
        limit_ = limit;
        deadline_ = Clock::now() + limit;
    }

    // An error on one side may be why the other hangs.
    void remark(const std::string& remark) {
        const std::lock_guard lock(mutex_);
        step_ += ", after " + remark;
    }

    [[noreturn]] void give_up(const std::string& cause) {
        mutex_.lock();
        (void)std::fprintf(stderr, "ucxvmm-check: FAILED: %s: %s\n", step_.c_str(), cause.c_str());
        // mpiexec drops what it has not passed on when a rank ends.
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
        std::_Exit(1);
    }

  private:
    using Clock = std::chrono::steady_clock;

    void patrol(const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
            if (std::unique_lock lock(mutex_); Clock::now() > deadline_) {
                const std::string cause = "not done in " + std::to_string(limit_.count()) + " s";
                lock.unlock();
                give_up(cause);
            }
        }
    }

    std::mutex mutex_;
    std::string step_;
    std::chrono::seconds limit_{};
    Clock::time_point deadline_ = Clock::time_point::max();
    std::jthread thread_{[this](const std::stop_token& stop) { patrol(stop); }};
};

}  // namespace ucxvmm::check
