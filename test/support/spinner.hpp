#pragma once

#include <atomic>

#include "test/support/gpu.hpp"

namespace kit {

// Keeps a kernel running for as long as it lives.
class Spinner {
  public:
    explicit Spinner(bool on_default_stream = true);
    Spinner(const Spinner&) = delete;
    Spinner& operator=(const Spinner&) = delete;
    ~Spinner();

  private:
    CUstream stream_ = nullptr;
    Memory flag_{Kind::pinned, 4};
};

// Launches short kernels without pause.
void launch_until(const std::atomic<bool>& finished);

}  // namespace kit
