#include "cuda/capture.hpp"

#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::cuda {
namespace {

struct Capture {
    CUresult result;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;  // stays 0 if the driver will not say
    CUgraph graph = nullptr;

    explicit Capture(CUstream stream) {
#if CUDA_VERSION >= 13000
        result = driver().cuStreamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr,
                                                 nullptr);
#else
        result = driver().cuStreamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr);
#endif
    }
};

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
        const cuuint64_t id = Capture(stream).id;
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

CUgraph graph_of(CUstream stream) {
    const Capture capture(stream);
    check(capture.result, "cuStreamGetCaptureInfo");
    if (capture.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
        throw Error(Code::cuda, "the capture of the CUDA stream has failed already");
    }
    return capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture.graph : nullptr;
}

void on_end_of(CUgraph graph, std::function<void()> function) {
    const auto run = [](void* pointer) {
        const std::unique_ptr<std::function<void()>> owned(
            static_cast<std::function<void()>*>(pointer));
        (*owned)();
    };
    auto* owned = new std::function<void()>(std::move(function));
    CUuserObject object = nullptr;
    CUresult result =
        driver().cuUserObjectCreate(&object, owned, run, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result != CUDA_SUCCESS) {
        run(owned);
    } else {
        result = driver().cuGraphRetainUserObject(graph, object, 1, 0);
        driver().cuUserObjectRelease(object, 1);
    }
    check(result, "attaching a user object to the graph");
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
