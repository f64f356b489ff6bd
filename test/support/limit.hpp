#pragma once

#include <sys/resource.h>

#include "test/support/gpu.hpp"

namespace kit {

// Sets one of the process's soft limits, while it lives.
class Limit {
  public:
    Limit(int resource, rlim_t most) : resource_(resource) {
        getrlimit(resource_, &before_);
        const rlimit tight{most, before_.rlim_max};
        setrlimit(resource_, &tight);
    }
    Limit(const Limit&) = delete;
    Limit& operator=(const Limit&) = delete;
    ~Limit() { setrlimit(resource_, &before_); }

    // Lets the process grow by only so much.
    static Limit on_growth(std::int64_t bytes) {
        return {RLIMIT_DATA, static_cast<rlim_t>(status_bytes("VmData:") + bytes)};
    }

  private:
    int resource_;
    rlimit before_{};
};

}  // namespace kit
