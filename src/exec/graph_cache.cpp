#include "exec/graph_cache.hpp"

#include <algorithm>
#include <utility>

#include "cuda/capture.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::exec {

GraphCache::~GraphCache() {
    for (const Slot& slot : slots_) {
        if (slot.graph != nullptr) {
            context_->release_later(
                0, [graph = slot.graph] { cuda::driver().cuGraphExecDestroy(graph); });
        }
    }
}

CUgraphExec GraphCache::find(const CUDA_KERNEL_NODE_PARAMS& launch, std::string_view used) {
    const std::size_t hash = std::hash<std::string_view>()(used);
    Slot& slot = slots_[hash % slots_.size()];
    if (slot.hash != hash && slot.uses > 0) {
        --slot.uses;
        return nullptr;
    }
    if (slot.hash != hash && slot.graph != nullptr) {  // a launch of it that is running goes on
        cuda::driver().cuGraphExecDestroy(std::exchange(slot.graph, nullptr));
    }
    slot.hash = hash;
    slot.uses = std::min(slot.uses + 1, 2 * kLaunchesBeforeGraph);
    if (slot.graph == nullptr && slot.uses == kLaunchesBeforeGraph) {
        slot.parameter = used;
        slot.kernel = launch.func;
        slot.blocks = launch.gridDimX;
        slot.graph = cuda::instantiate(launch);
    }
    const bool same =
        slot.kernel == launch.func && slot.blocks == launch.gridDimX && slot.parameter == used;
    return same ? slot.graph : nullptr;
}

}  // namespace ucxvmm::exec
