#pragma once

#include <string_view>

#include "base/immovable.hpp"

namespace ucxvmm {

// An NVTX range in the domain "ucxvmm", named "subject: step". Without a profiler it does nothing.
class Trace : Immovable {
  public:
    Trace(std::string_view subject, std::string_view step) : open_(profiled()) {
        if (open_) {
            push(subject, step);
        }
    }
    ~Trace() {
        if (open_) {
            pop();
        }
    }

  private:
    static bool profiled();
    [[gnu::cold]] static void push(std::string_view subject, std::string_view step);
    [[gnu::cold]] static void pop();

    bool open_;
};

}  // namespace ucxvmm
