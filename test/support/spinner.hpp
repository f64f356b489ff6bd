#pragma once

#include "test/support/gpu.hpp"

namespace kit {

// Keeps a kernel running on the default stream for as long as it lives.
class Spinner {
  public:
    Spinner();
    Spinner(const Spinner&) = delete;
    Spinner& operator=(const Spinner&) = delete;
    ~Spinner();

  private:
    Memory flag_{Kind::pinned, 4};
};

}  // namespace kit
