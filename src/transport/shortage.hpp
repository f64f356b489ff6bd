// Staging that is in use for a peer stays so until that peer is back in MPI. A transfer that has
// found none for a while goes through the heap instead, so absent peers slow it but cannot stop it.
#pragma once

#include <chrono>
#include <optional>

#include "transport/credit.hpp"

namespace ucxvmm::transport {

class Shortage {
  public:
    // For each time that no staging was found.
    bool has_lasted() {
        const auto now = Clock::now();
        since_ = since_.value_or(now);
        return now - *since_ >= kPatience;
    }

    void end() { since_.reset(); }

  private:
    // Far longer than peers that are in MPI take to free some.
    static constexpr std::chrono::milliseconds kPatience{100};

    std::optional<Clock::time_point> since_;
};

}  // namespace ucxvmm::transport
