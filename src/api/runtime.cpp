#include "api/runtime.hpp"

#include <utility>

#include "api/types.hpp"
#include "base/reserve.hpp"
#include "peer/node.hpp"
#include "registration/ucx_options.hpp"

namespace ucxvmm::api {

Runtime::Runtime(const ucxvmm_job& job)
    : job_(job),
      registrar_(registration::abilities(),
                 registration::ucx_mapper(job.context, registration::abilities())) {}

void Runtime::start(const ucxvmm_job& job) {
    settings();
    stop();
    stock_reserve();
    peer::node_identity();  // reads files, which must not wait until memory is short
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
    forget_all_types();
}

transport::Lane* Runtime::attach(int index) {
    auto& lane = lanes_.at(static_cast<std::size_t>(index));
    if (ucp_worker_h worker = job_.worker(index)) {
        lane = std::make_unique<transport::Lane>(job_, copier_, registrar_, index, worker);
    }
    return lane.get();
}

void Runtime::refuse(int index) {
    throw Error(Code::internal, "lane ", index, " is used before it has a UCX worker");
}

void Runtime::quiesce() {
    for (bool quiet = false; !quiet;) {
        quiet = true;
        for (const auto& lane : lanes_) {
            if (lane) {
                lane->stop_chores();
                lane->progress();
                quiet = quiet && lane->quiet();
            }
        }
    }
    registrar_.clear();
}

}  // namespace ucxvmm::api
