#pragma once

#include <cstddef>
#include <utility>

namespace ucxvmm::transport {

// Bounds how many transfers to one peer, or from one, are polled, so that a round of polling takes
// no longer with a million in flight. The rest wait in order. No transfer depends on a later one of
// the same backlog, and one that waits for a message gives up its place.
class Backlog {
  public:
    // Enough to fill several launches.
    static constexpr std::size_t kMostPolled = 512;

    struct Link {
        Link* behind = nullptr;
    };

    // Whether it is to be polled now. If not, leave() returns it in its turn.
    bool enter(Link& transfer) {
        if (polled_ < kMostPolled) {
            ++polled_;
            return true;
        }
        (first_ == nullptr ? first_ : last_->behind) = &transfer;
        last_ = &transfer;
        return false;
    }

    // For one that is no longer polled. Returns the one that takes its place, or null.
    Link* leave() {
        if (first_ == nullptr) {
            --polled_;
            return nullptr;
        }
        return std::exchange(first_, std::exchange(first_->behind, nullptr));
    }

  private:
    std::size_t polled_ = 0;
    Link* first_ = nullptr;
    Link* last_ = nullptr;
};

}  // namespace ucxvmm::transport
