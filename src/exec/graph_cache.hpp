#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/immovable.hpp"
#include "cuda/context.hpp"

namespace ucxvmm::exec {

// Instantiated graphs of the launches that repeat, since a graph starts sooner than its kernel.
class GraphCache : Immovable {
  public:
    // Spreads the 70 microseconds of an instantiation over enough launches to be no loss.
    static constexpr unsigned kLaunchesBeforeGraph = 64;

    explicit GraphCache(cuda::ContextPtr context) : context_(std::move(context)) {}
    ~GraphCache();

    // Null until such a launch has repeated. `used` is the part of the kernel's one parameter that
    // it reads, from the beginning. Needs the context to be current.
    CUgraphExec find(const CUDA_KERNEL_NODE_PARAMS& launch, std::string_view used);

  private:
    struct Slot {
        std::size_t hash = 0;
        unsigned uses = 0;  // less those of other launches that wanted the slot
        CUgraphExec graph = nullptr;
        CUfunction kernel = nullptr;
        unsigned blocks = 0;
        std::string parameter;
    };

    cuda::ContextPtr context_;
    std::array<Slot, 512> slots_;
};

}  // namespace ucxvmm::exec
