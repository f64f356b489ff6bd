#include "api/runtime.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "api/types.hpp"
#include "cuda/release.hpp"

namespace ucxvmm::api {

void Runtime::start(const ucxvmm_job& job) {
    settings();
    stop();
    instance_ = new Runtime(job);
}

void Runtime::stop() {
    if (instance_ == nullptr) {
        return;
    }
    if (settings().stats) {
        print_stats(instance_->job_.rank);
    }
    delete std::exchange(instance_, nullptr);
    cuda::finish_releases();
    forget_all_types();
}

transport::Lane* Runtime::attach(int index) {
    auto& lane = lanes_.at(static_cast<std::size_t>(index));
    if (ucp_worker_h worker = job_.worker(index)) {
        lane = std::make_unique<transport::Lane>(job_, copier_, index, worker);
    }
    return lane.get();
}

transport::Lane& Runtime::lane(int index) {
    transport::Lane* found = find_lane(index);
    if (found == nullptr) {
        throw Error(Code::internal, "lane ", index, " is used before it has a UCX worker");
    }
    return *found;
}

template <class Condition>
void Runtime::progress_until(Condition condition) {
    while (!condition()) {
        for (const auto& lane : lanes_) {
            if (lane) {
                lane->progress();
            }
        }
        std::this_thread::yield();
    }
}

// Stock shutdown ends in a barrier that makes no progress. A rank that waited there while another
// still sent it revocations could leave that one unable to close. So all ranks meet here first.
void Runtime::leave() {
    const auto quiet = [&] {
        return std::all_of(lanes_.begin(), lanes_.end(),
                           [](const auto& lane) { return !lane || lane->quiet(); });
    };
    for (const auto& lane : lanes_) {
        if (lane) {
            lane->stop_chores();
        }
    }
    progress_until(quiet);
    transport::Lane& first = lane(0);
    for (std::int64_t distance = 1; distance < job_.size; distance *= 2) {
        const auto round = static_cast<std::uint64_t>(distance);
        first.say_leaving(
            transport::id_of({static_cast<int>((job_.rank + distance) % job_.size), 0}), round);
        progress_until([&] { return first.heard_leaving(round); });
    }
    progress_until(quiet);
}

}  // namespace ucxvmm::api
