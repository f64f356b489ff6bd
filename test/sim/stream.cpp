#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "test/sim/calls.hpp"
#include "test/sim/control.hpp"
#include "test/sim/device.hpp"

using sim::call;
using sim::require;

namespace {

thread_local CUstream running = nullptr;
constinit std::atomic<int> delay_microseconds = 0;

}  // namespace

void cuSimDelay(int microseconds) {
    delay_microseconds = microseconds;
}

std::chrono::microseconds sim::delay() {
    return std::chrono::microseconds(delay_microseconds);
}

void CUstream_st::count_as_done() {
    const std::lock_guard lock(running->mutex_);
    running->finished_ = running->enqueued_ - std::ssize(running->queue_) + 1;
}

CUstream_st::~CUstream_st() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    if (thread_.joinable()) {
        thread_.join();
    }
}

void CUstream_st::enqueue(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
        thread_ = std::thread([this] { run(); });
    }
    queue_.push_back(std::move(work));
    ++enqueued_;
    changed_.notify_all();
}

bool CUstream_st::idle() {
    const std::lock_guard lock(mutex_);
    return queue_.empty();
}

std::pair<long, long> CUstream_st::tally() {
    const std::lock_guard lock(mutex_);
    return {enqueued_, finished_};
}

void CUstream_st::drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queue_.empty(); });
}

void CUstream_st::run() {
    running = this;
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
        if (queue_.empty()) {
            return;
        }
        std::function<void()> work = std::move(queue_.front());
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(30) + sim::delay());
        try {
            if (context->fault == CUDA_SUCCESS) {
                work();
            }
        } catch (const sim::Failure& failure) {
            context->fault = failure.result;
        }
        work = nullptr;  // it may hold the last reference to a user object
        lock.lock();
        queue_.pop_front();
        finished_ = enqueued_ - std::ssize(queue_);
        changed_.notify_all();
    }
}

std::shared_ptr<CUstream_st> CUctx_st::stream(CUstream handle) {
    const std::lock_guard lock(mutex);
    const auto found = std::find_if(streams.begin(), streams.end(), [&](const auto& one) {
        return handle == nullptr || handle == CU_STREAM_PER_THREAD || one.get() == handle;
    });
    require(found != streams.end(), CUDA_ERROR_INVALID_HANDLE);
    return *found;
}

void CUctx_st::drain() {
    std::unique_lock lock(mutex);
    const auto all = streams;
    lock.unlock();
    for (const auto& one : all) {
        one->drain();
    }
}

CUresult cuCtxGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
    return call(__func__, [&] {
        sim::current_context();
        *leastPriority = 0;
        *greatestPriority = -5;
    });
}

// Only streams that ignore the default stream are modelled.
CUresult cuStreamCreateWithPriority(CUstream* phStream, unsigned flags, int /*priority*/) {
    return call(__func__, [&] {
        require(flags == CU_STREAM_NON_BLOCKING);
        CUcontext context = sim::current_context();
        const std::lock_guard lock(context->mutex);
        *phStream = context->streams.emplace_back(std::make_shared<CUstream_st>(context)).get();
    });
}

CUresult cuStreamDestroy(CUstream hStream) {
    return call(__func__, [&] {
        require(hStream != nullptr, CUDA_ERROR_INVALID_HANDLE);
        CUcontext context = sim::current_context();
        const auto stream = context->stream(hStream);
        const std::lock_guard lock(context->mutex);
        std::erase(context->streams, stream);
    });
}

// Only the streams of the current context are known.
CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
    return call(__func__, [&] { *pctx = sim::current_context()->stream(hStream)->context; });
}

CUresult cuStreamQuery(CUstream hStream) {
    return call(__func__, [&] {
        const bool idle = sim::current_context()->stream(hStream)->idle();
        sim::current_context();
        require(idle, CUDA_ERROR_NOT_READY);
    });
}

CUresult cuStreamSynchronize(CUstream hStream) {
    return call(__func__, [&] {
        sim::require_no_capture(hStream);
        sim::current_context()->stream(hStream)->drain();
        sim::current_context();
    });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned /*flags*/) {
    return call(__func__, [&] {
        CUcontext context = sim::current_context();
        const std::lock_guard lock(context->mutex);
        *phEvent = &context->events.emplace_back();
    });
}

CUresult cuEventDestroy(CUevent hEvent) {
    return call(__func__, [&] {
        CUcontext context = sim::current_context();
        const std::lock_guard lock(context->mutex);
        require(
            context->events.remove_if([&](const CUevent_st& one) { return &one == hEvent; }) == 1,
            CUDA_ERROR_INVALID_HANDLE);
    });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    return call(__func__, [&] {
        const auto stream = sim::current_context()->stream(hStream);
        hEvent->marks = {{stream, stream->tally().first}};
    });
}

extern "C" CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent) {
    return call(__func__, [&] {
        const std::lock_guard lock(hCtx->mutex);
        hEvent->marks.clear();
        for (const auto& stream : hCtx->streams) {
            hEvent->marks.emplace_back(stream, stream->tally().first);
        }
    });
}

CUresult cuEventQuery(CUevent hEvent) {
    return call(__func__, [&] {
        for (const auto& [recorded, mark] : hEvent->marks) {
            const auto stream = recorded.lock();
            require(!stream || stream->tally().second >= mark, CUDA_ERROR_NOT_READY);
        }
    });
}
