#pragma once

#include <string_view>

#include "base/immovable.hpp"

namespace ucxvmm {

// An NVTX range in the domain "ucxvmm", named "subject: step". Without a profiler it does nothing.
class Trace : Immovable {
  public:
    Trace(std::string_view subject, std::string_view step);
    ~Trace();
};

}  // namespace ucxvmm
