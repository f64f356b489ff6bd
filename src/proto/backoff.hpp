#pragma once

#include <algorithm>
#include <cstdint>

namespace ucxvmm::proto {

// Whether speculative offers to one peer are worth the wait.
class Backoff {
  public:
    // So a peer that never reads costs each message under a microsecond of waiting.
    static constexpr std::uint64_t kLongestPause = 256;

    // For each message that could be offered.
    bool allows() {
        ++asked_;
        return asked_ > paused_until_;
    }

    void succeeded() { pause_ = 0; }

    // Offers that fail together count once.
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

}  // namespace ucxvmm::proto
