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

std::mutex counting;

// The driver numbers the graphs of a process from 1. So an empty capture of our own tells whether
// there has been one that was not ours, given how many ids we may have `taken` since the last. It
// takes microseconds, and waits for no kernel.
bool only_ours_since(cuuint64_t taken) {
    static cuuint64_t ours = 0;
    static bool found_other = false;
    ours += taken;
    CUstream stream = nullptr;
    if (found_other ||
        driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0) != CUDA_SUCCESS) {
        return false;
    }
    bool only_ours = false;
    if (driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) == CUDA_SUCCESS) {
        const cuuint64_t id = id_of_capture(stream);
        found_other = id > ++ours;
        only_ours = id != 0 && !found_other;
        ours = only_ours ? id : ours;
        if (CUgraph graph = nullptr; driver().cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) {
            driver().cuGraphDestroy(graph);
        }
    }
    driver().cuStreamDestroy(stream);
    return only_ours;
}

}  // namespace

OutsideCapture::OutsideCapture() {
    driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

OutsideCapture::~OutsideCapture() {
    driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

bool may_be_capturing() {
    const std::lock_guard lock(counting);
    return !only_ours_since(0);
}

CUgraphExec instantiate(const CUDA_KERNEL_NODE_PARAMS& launch) {
    constexpr cuuint64_t kMostIdsTaken = 3;
    const std::lock_guard lock(counting);
    only_ours_since(0);
    CUgraphExec instance = nullptr;
    if (CUgraph graph = nullptr; driver().cuGraphCreate(&graph, 0) == CUDA_SUCCESS) {
        if (CUgraphNode node = nullptr;
            driver().cuGraphAddKernelNode(&node, graph, nullptr, 0, &launch) != CUDA_SUCCESS ||
            driver().cuGraphInstantiateWithFlags(&instance, graph, 0) != CUDA_SUCCESS) {
            instance = nullptr;
        }
        driver().cuGraphDestroy(graph);
    }
    only_ours_since(kMostIdsTaken);
    return instance;
}

}  // namespace ucxvmm::cuda
