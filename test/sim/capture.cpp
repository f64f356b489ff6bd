#include "test/sim/capture.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "test/sim/calls.hpp"
#include "test/sim/device.hpp"

using sim::call;
using sim::require;

namespace {

// CUDA names no list of the calls that are "potentially unsafe". These are an H200's.
constexpr auto kUnsafe =
    std::to_array<std::string_view>({"cuEventQuery", "cuMemAlloc", "cuMemFree", "cuMemHostRegister",
                                     "cuMemHostUnregister", "cuModuleUnload", "cuStreamQuery"});
// These involve every stream, and so conflict in any mode.
constexpr auto kConflicting =
    std::to_array<std::string_view>({"cuCtxRecordEvent", "cuCtxSynchronize"});

struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    cuuint64_t id;
    bool spoilt = false;
};

struct Captures {
    std::mutex mutex;
    std::map<CUstream, Capture> by_stream;
    cuuint64_t last_id = 0;
    CUgraph_st empty;  // what each of them gives
};

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool forbids_unsafe_calls(const Capture& capture) {
    if (capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
        return false;
    }
    return capture.thread == std::this_thread::get_id() ||
           (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
            thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

void take_ids(cuuint64_t count) {
    auto& captures = sim::forever<Captures>();
    const std::lock_guard lock(captures.mutex);
    captures.last_id += count;
}

}  // namespace

void sim::check_against_captures(std::string_view call) {
    auto& captures = forever<Captures>();
    const std::lock_guard lock(captures.mutex);
    bool allowed = true;
    for (auto& [stream, capture] : captures.by_stream) {
        if (std::ranges::count(kConflicting, call) > 0 ||
            (std::ranges::count(kUnsafe, call) > 0 && forbids_unsafe_calls(capture))) {
            capture.spoilt = true;
            allowed = false;
        }
    }
    require(allowed, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    return call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        const std::lock_guard lock(captures.mutex);
        const Capture capture{mode, std::this_thread::get_id(), ++captures.last_id};
        require(hStream != nullptr && captures.by_stream.emplace(hStream, capture).second);
    });
}

#if CUDA_VERSION >= 13000
CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* /*graph*/,
                                const CUgraphNode** /*nodes*/, const CUgraphEdgeData** /*edges*/,
                                size_t* /*count*/) {
#else
CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* /*graph*/,
                                const CUgraphNode** /*nodes*/, size_t* /*count*/) {
#endif
    return call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        const std::lock_guard lock(captures.mutex);
        const auto found = captures.by_stream.find(hStream);
        const bool active = found != captures.by_stream.end();
        *captureStatus_out =
            active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
        if (active) {
            *id_out = found->second.id;
        }
    });
}

// No stream here waits for the default one, so no capture involves that.
CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
    return call(__func__, [&] {
        require(hStream == nullptr);
        *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
    });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
    return call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        const std::lock_guard lock(captures.mutex);
        const auto capture = captures.by_stream.extract(hStream);
        require(!capture.empty());
        require(!capture.mapped().spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        *phGraph = &captures.empty;
    });
}

CUresult cuGraphCreate(CUgraph* phGraph, unsigned /*flags*/) {
    return call(__func__, [&] {
        take_ids(1);
        *phGraph = new CUgraph_st;
    });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
    return call(__func__, [&] {
        take_ids(2);  // as an H200's driver does
        CUcontext context = sim::current_context();
        const std::lock_guard lock(context->mutex);
        *phGraphExec = &context->graphs.emplace_back(CUgraphExec_st{*hGraph});
    });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    const std::unique_ptr<CUgraph_st> ending(hGraph != &sim::forever<Captures>().empty ? hGraph
                                                                                       : nullptr);
    return call(__func__, [&] { require(hGraph != nullptr); });
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    return call(__func__, [&] {
        CUcontext context = sim::current_context();
        const std::lock_guard lock(context->mutex);
        require(context->graphs.remove_if([&](const auto& one) { return &one == hGraphExec; }) == 1,
                CUDA_ERROR_INVALID_HANDLE);
    });
}
