// Devices, contexts and streams.
#pragma once

#include <cuda.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "test/sim/capture.hpp"

// Runs its work on a thread, a little late, so that whoever does not wait for it sees old bytes.
struct CUstream_st {
    explicit CUstream_st(CUcontext owner) : context(owner) {}
    CUstream_st(const CUstream_st&) = delete;
    CUstream_st& operator=(const CUstream_st&) = delete;
    ~CUstream_st();

    void enqueue(std::function<void()> work);
    bool idle();
    // How much work has been enqueued, and how much of it is done.
    std::pair<long, long> tally();
    void drain();

    // For work that is about to signal the host. Its thread may be put to sleep right after that,
    // where a GPU would be done within microseconds.
    static void count_as_done();

    CUcontext context;

  private:
    void run();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::function<void()>> queue_;
    long enqueued_ = 0;
    long finished_ = 0;
    bool stopping_ = false;
    std::thread thread_;
};

// What each stream had been given when the event was recorded.
struct CUevent_st {
    std::vector<std::pair<std::weak_ptr<CUstream_st>, long>> marks;
};

struct CUctx_st {
    int device = 0;
    CUcontext owner = this;  // of its memory: for a green context, the primary one
    std::atomic<bool> active;
    std::atomic<CUresult> fault;  // of a kernel; it stays until the context is reset

    std::mutex mutex;
    int retained = 0;
    std::vector<std::shared_ptr<CUstream_st>> streams;  // the default stream is the first
    std::list<CUevent_st> events;
    std::list<CUgraphExec_st> graphs;

    // Null stands for the default stream, and so does that of each thread.
    std::shared_ptr<CUstream_st> stream(CUstream handle);
    void drain();
};

namespace sim {

// Two, less those that CUDA_VISIBLE_DEVICES hides.
int device_count();
// A number that every process gives the same device.
int physical_device(int ordinal);
// CUDA_SIM_PEER_ACCESS=0 keeps the devices apart.
bool can_reach(int ordinal, int physical);

// As cuSimDelay has set it.
std::chrono::microseconds delay();

// Throws unless the thread has a working context.
CUcontext current_context();

}  // namespace sim
