#include "cuda/capture.hpp"

#include <mutex>

#include "cuda/driver.hpp"

namespace ucxvmm::cuda {
namespace {

// Zero if the driver will not say.
cuuint64_t id_of_capture(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
#if CUDA_VERSION >= 13000
    driver().cuStreamGetCaptureInfo(stream, &status, &id, nullptr, nullptr, nullptr, nullptr);
#else
    driver().cuStreamGetCaptureInfo(stream, &status, &id, nullptr, nullptr, nullptr);
#endif
    return id;
}

}  // namespace

OutsideCapture::OutsideCapture() {
    driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

OutsideCapture::~OutsideCapture() {
    driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

// The driver numbers the graphs of a process from 1. So an empty capture of our own tells whether
// there has been one that was not ours. It takes microseconds, and waits for no kernel.
bool may_be_capturing() {
    static std::mutex mutex;
    static cuuint64_t ours = 0;
    const std::lock_guard lock(mutex);
    CUstream stream = nullptr;
    if (driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0) != CUDA_SUCCESS) {
        return true;
    }
    bool only_ours = false;
    if (driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) == CUDA_SUCCESS) {
        only_ours = id_of_capture(stream) == ++ours;
        if (CUgraph graph = nullptr; driver().cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) {
            driver().cuGraphDestroy(graph);
        }
    }
    driver().cuStreamDestroy(stream);
    return !only_ours;
}

}  // namespace ucxvmm::cuda
