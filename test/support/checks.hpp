#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "test/sim/control.hpp"
#include "test/support/gpu.hpp"

#define NEEDS_SIMULATED_DRIVER(why)                              \
    if (!kit::simulated()) {                                     \
        GTEST_SKIP() << "needs the simulated driver, " << (why); \
    }

// A function of test/sim/control.hpp, which a real driver lacks.
#define SIMULATED(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

#define NEEDS_TWO_GPUS()                  \
    if (kit::gpu_count() < 2) {           \
        GTEST_SKIP() << "needs two GPUs"; \
    }

namespace kit {

inline testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected) {
    if (actual == expected) {
        return testing::AssertionSuccess();
    }
    const auto [ours, theirs] =
        std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end());
    return testing::AssertionFailure() << actual.size() << " bytes against " << expected.size()
                                       << " expected first differ at " << ours - actual.begin();
}

// While it lives, the simulated driver's kernels take 20 ms each.
class SlowGpu {
  public:
    SlowGpu() { delay(20'000); }
    SlowGpu(const SlowGpu&) = delete;
    SlowGpu& operator=(const SlowGpu&) = delete;
    ~SlowGpu() { delay(0); }

  private:
    static void delay(int microseconds) {
        if (simulated()) {
            SIMULATED(cuSimDelay)(microseconds);
        }
    }
};

// Makes the simulated driver fail a call while it lives.
class Failing {
  public:
    explicit Failing(const char* call, int skip = 0, int count = 1 << 30) : call_(call) {
        SIMULATED(cuSimFail)(call, skip, count);
    }
    Failing(const Failing&) = delete;
    Failing& operator=(const Failing&) = delete;
    ~Failing() { SIMULATED(cuSimFail)(call_, 0, 0); }

  private:
    const char* call_;
};

inline CUcontext current_context() {
    CUcontext context = nullptr;
    check(cuCtxGetCurrent(&context));
    return context;
}

// Makes another device current for a scope.
class OnGpu {
  public:
    explicit OnGpu(int device) { use_gpu(device); }
    OnGpu(const OnGpu&) = delete;
    OnGpu& operator=(const OnGpu&) = delete;
    ~OnGpu() { cuCtxSetCurrent(before_); }

  private:
    CUcontext before_ = current_context();
};

}  // namespace kit
