// An eager message takes two kernels, one after the other. So its sender first offers the buffer
// on loan: if the receive is there, one kernel copies it directly. If no word of that comes in
// time, the sender packs the bytes after all, and they replace whatever the receiver has read.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace ucxvmm::transport {

using Clock = std::chrono::steady_clock;

// Whether loans to one peer are worth the wait.
class Credit {
  public:
    // Several times what a batch of copies takes.
    static constexpr std::chrono::microseconds kPatience{200};
    // So a peer that never borrows costs each message under a microsecond of waiting.
    static constexpr std::uint64_t kLongestPause = 256;

    // For each message that could be lent.
    bool lend() {
        ++asked_;
        return asked_ > paused_until_;
    }

    void repaid() { pause_ = 0; }

    // Loans that fail together count once.
    void failed() {
        if (asked_ > paused_until_) {
            pause_ = std::min(2 * pause_ + 1, kLongestPause);
            paused_until_ = asked_ + pause_;
        }
    }

  private:
    std::uint64_t asked_ = 0;
    std::uint64_t paused_until_ = 0;
    std::uint64_t pause_ = 0;
};

}  // namespace ucxvmm::transport
