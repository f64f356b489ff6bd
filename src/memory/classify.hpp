// Finds what memory a buffer's bytes lie in. One buffer can span several allocations and kinds.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "layout/layout.hpp"
#include "memory/mapping.hpp"

namespace ucxvmm::memory {

// A mapping on a GPU, and the part of the packed stream outside which none of its bytes occur.
struct Segment {
    Mapping mapping;
    Range stream;
};

// A layout whose origin is an address, with what was found under the classified part of it.
struct Buffer {
    layout::Layout layout;
    std::vector<Segment> segments;  // by address
    bool on_host = false;           // whether any byte is in none of the segments

    [[nodiscard]] bool touches_gpu() const { return !segments.empty(); }
    [[nodiscard]] std::vector<Mapping> mappings() const;
    [[nodiscard]] std::vector<Range> gpu_addresses() const;
};

struct AddressSpace {
    std::function<Mapping(std::int64_t)> mapping_at = memory::mapping_at;
    std::function<bool(std::int64_t)> cpu_can_read = memory::cpu_can_read;
};

// Asks the driver about once for each mapping that the range crosses, not for each block. Throws
// Code::buffer if data lies in a hole or, in a buffer on a GPU, outside all memory.
Buffer classify(const layout::Layout& layout, Range range);
Buffer classify(const layout::Layout& layout, Range range, const AddressSpace& space);

// Stops at the first byte if that is on a GPU, so it may miss faults further on.
bool touches_gpu(const layout::Layout& layout, Range range);

// The same question for a run of adjacent bytes, without allocating when they are the host's.
bool is_plain_host(Range addresses);

}  // namespace ucxvmm::memory
