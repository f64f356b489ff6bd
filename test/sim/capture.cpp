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
    std::unique_ptr<CUgraph_st> graph = std::make_unique<CUgraph_st>();
};

struct Captures {
    std::mutex mutex;
    std::map<CUstream, Capture> by_stream;
    cuuint64_t last_id = 0;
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

void sim::submit(const Work& work, CUstream stream) {
    CUcontext context = current_context();
    auto& captures = forever<Captures>();
    std::unique_lock lock(captures.mutex);
    if (const auto found = captures.by_stream.find(stream); found != captures.by_stream.end()) {
        require(!found->second.spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        return found->second.graph->nodes.push_back(work);
    }
    lock.unlock();
    context->stream(stream)->enqueue([context, work] { work(KernelMemory(context->owner)); });
}

void sim::require_no_capture(CUstream stream) {
    auto& captures = forever<Captures>();
    const std::lock_guard lock(captures.mutex);
    if (const auto found = captures.by_stream.find(stream); found != captures.by_stream.end()) {
        found->second.spoilt = true;
        throw Failure{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED};
    }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    return call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        const std::lock_guard lock(captures.mutex);
        Capture capture{mode, std::this_thread::get_id(), ++captures.last_id};
        require(hStream != nullptr &&
                captures.by_stream.emplace(hStream, std::move(capture)).second);
    });
}

#if CUDA_VERSION >= 13000
CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* graph_out,
                                const CUgraphNode** /*nodes*/, const CUgraphEdgeData** /*edges*/,
                                size_t* /*count*/) {
#else
CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* graph_out,
                                const CUgraphNode** /*nodes*/, size_t* /*count*/) {
#endif
    return call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        const std::lock_guard lock(captures.mutex);
        const auto found = captures.by_stream.find(hStream);
        *captureStatus_out = CU_STREAM_CAPTURE_STATUS_NONE;
        if (found != captures.by_stream.end()) {
            *captureStatus_out = found->second.spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
            *id_out = found->second.id;
            *graph_out = found->second.graph.get();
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
    std::unique_ptr<CUgraph_st> graph;
    const CUresult result = call(__func__, [&] {
        auto& captures = sim::forever<Captures>();
        std::unique_lock lock(captures.mutex);
        const auto capture = captures.by_stream.extract(hStream);
        lock.unlock();
        require(!capture.empty());
        require(!capture.mapped().spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        graph = std::move(capture.mapped().graph);
    });
    *phGraph = result == CUDA_SUCCESS ? graph.release() : nullptr;
    return result;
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
    const std::unique_ptr<CUgraph_st> ending(hGraph);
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

// It counts and fails as its kernel's launch too, so that tests need not know which is made.
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    return call(__func__, [&] {
        sim::enter("cuLaunchKernel");
        sim::submit(
            [graph = CUgraph_st(*hGraphExec)](const sim::KernelMemory& memory) {
                for (const sim::Work& node : graph.nodes) {
                    node(memory);
                }
            },
            hStream);
    });
}

// The program has one reference at most.
struct CUuserObject_st {
    std::shared_ptr<void> object;
};

CUresult cuUserObjectCreate(CUuserObject* object_out, void* ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags) {
    return call(__func__, [&] {
        require(initialRefcount == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
        *object_out = new CUuserObject_st{{ptr, destroy}};
    });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    const std::unique_ptr<CUuserObject_st> ending(object);
    return call(__func__, [&] { require(count == 1); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    return call(__func__, [&] {
        require(count == 1 && flags == 0);
        graph->objects.push_back(object->object);
    });
}
