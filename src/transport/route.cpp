#include "transport/route.hpp"

#include "base/error.hpp"

namespace ucxvmm::transport {

Choice choose_route(const memory::Buffer& buffer, Distance distance) {
    if (buffer.layout.size() <= kEagerBytes) {
        return {Route::eager, {}};
    }
    if (distance == Distance::remote) {
        return {Route::pipeline, "the peer is on another node, or UCXVMM_SAME_NODE is off"};
    }
    if (buffer.on_host) {
        return {Route::pipeline, "the send buffer is partly host memory"};
    }
    if (distance == Distance::same_process) {
        return {Route::direct, {}};
    }
    for (const memory::Segment& segment : buffer.segments) {
        if (!segment.mapping.shareable) {
            return {Route::pipeline,
                    text(name_of(segment.mapping.kind), " memory cannot be mapped by the peer")};
        }
    }
    if (buffer.segments.size() > kMostSharedAllocations) {
        return {Route::pipeline,
                text("the send buffer spans over ", kMostSharedAllocations, " allocations")};
    }
    return {Route::direct, {}};
}

}  // namespace ucxvmm::transport
