#include "memory/classify.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "layout/blocks.hpp"
#include "layout/canonical.hpp"

namespace ucxvmm::memory {
namespace {

using layout::Node;
using layout::Shape;

// CUDA takes address space in aligned units of this size. So a unit that holds one valid byte of
// the host's holds nothing of a GPU's.
constexpr std::int64_t kGranule = std::int64_t{2} << 20;

std::int64_t granule_of(std::int64_t address) {
    return address & -kGranule;
}

// A stride above the part being looked at.
struct Sweep {
    std::int64_t count;
    std::int64_t stride;
    std::int64_t step;  // in the stream

    [[nodiscard]] std::int64_t travel() const { return (count - 1) * stride; }
};

// A node, or a plain block if there is none, repeated by the sweeps.
struct Part {
    const Node* node;
    std::int64_t size;
    std::int64_t address;
    std::int64_t position;
    std::vector<Sweep> sweeps;

    [[nodiscard]] Range own_span() const { return node != nullptr ? node->span : Range{0, size}; }

    // The first and the last address are both bytes of the buffer.
    [[nodiscard]] Range addresses() const {
        Range span{address + own_span().begin, address + own_span().end};
        for (const Sweep& sweep : sweeps) {
            (sweep.travel() < 0 ? span.begin : span.end) += sweep.travel();
        }
        return span;
    }

    [[nodiscard]] Range stream() const {
        Range range{position, position + size};
        for (const Sweep& sweep : sweeps) {
            range.end += (sweep.count - 1) * sweep.step;
        }
        return range;
    }
};

// Tries to settle a whole part at once, and splits it along its widest direction if it cannot.
// So an array of structs whose members lie in three allocations takes three steps at any length.
class Classifier {
  public:
    explicit Classifier(const AddressSpace& space) : space_(space) {}

    // The first byte goes first: it is the one most likely to be valid in a buffer that is not.
    void start(const layout::Layout& part, std::int64_t position) {
        locate(part.origin);
        visit({part.node.get(), part.size(), part.origin, position, {}});
    }

    void visit(Part part) {
        if (settle(part.addresses(), part.stream())) {
            return;
        }
        for (; part.node != nullptr && part.node->shape == Shape::stride;
             part.node = part.node->child.get()) {
            part.size = part.node->child->size;
            part.sweeps.push_back({part.node->count, part.node->stride, part.size});
        }
        const bool block = part.node == nullptr || part.node->shape == Shape::block;
        const auto widest = std::max_element(part.sweeps.begin(), part.sweeps.end(),
                                             [](const Sweep& a, const Sweep& b) {
                                                 return std::abs(a.travel()) < std::abs(b.travel());
                                             });
        const std::int64_t travel = widest == part.sweeps.end() ? 0 : std::abs(widest->travel());
        if (travel > (block ? 0 : part.own_span().size())) {
            halve(part, *widest);
        } else if (block) {
            walk_block(part);
        } else {
            visit_entries(part);
        }
    }

    Buffer finish(const layout::Layout& layout) {
        Buffer buffer{layout, {}, !host_bytes_.empty()};
        buffer.segments.reserve(segments_.size());
        for (const auto& [end, segment] : segments_) {
            if (!segment.stream.empty()) {
                buffer.segments.push_back(segment);
            }
        }
        // What lies past the end of a GPU allocation looks like host memory to the driver.
        for (const auto& [granule, address] : host_bytes_) {
            if (buffer.touches_gpu() && !space_.cpu_can_read(address)) {
                throw Error(Code::buffer, "the buffer reaches address ", Hex{address},
                            ", which is outside its GPU allocation and not host memory");
            }
        }
        return buffer;
    }

  private:
    Segment* known_segment(std::int64_t address) {
        const auto next = segments_.upper_bound(address);
        const bool found =
            next != segments_.end() && next->second.mapping.addresses.contains(address);
        return found ? &next->second : nullptr;
    }

    // The GPU mapping that holds the address, or null.
    Segment* segment_at(std::int64_t address, Kind& kind) {
        if (Segment* known = known_segment(address)) {
            return known;
        }
        const Mapping mapping = space_.mapping_at(address);
        kind = mapping.kind;
        if (!mapping.on_gpu()) {
            return nullptr;
        }
        return &segments_.try_emplace(mapping.addresses.end, Segment{mapping, {}}).first->second;
    }

    // For an address that holds data: null means the host.
    Segment* locate(std::int64_t address) {
        if (host_bytes_.contains(granule_of(address))) {
            return known_segment(address);
        }
        Kind kind = Kind::host;
        Segment* segment = segment_at(address, kind);
        if (kind == Kind::hole) {
            throw Error(Code::buffer, "the buffer has data at address ", Hex{address},
                        ", which is reserved but not mapped");
        }
        if (segment == nullptr) {
            host_bytes_.emplace(granule_of(address), address);
        }
        return segment;
    }

    bool settle(Range addresses, Range stream) {
        Segment* segment = locate(addresses.begin);
        if (segment == nullptr) {
            return granule_of(addresses.end - 1) - granule_of(addresses.begin) <= kGranule &&
                   locate(addresses.end - 1) == nullptr;
        }
        if (!segment->mapping.allocation.covers(addresses)) {
            return false;
        }
        crossed_.assign(1, segment);
        while (segment->mapping.addresses.end < addresses.end) {
            Kind ignored{};
            segment = segment_at(segment->mapping.addresses.end, ignored);
            if (segment == nullptr) {
                return false;
            }
            crossed_.push_back(segment);
        }
        for (Segment* one : crossed_) {
            one->stream = layout::hull(one->stream, stream);
        }
        return true;
    }

    void halve(Part& part, Sweep& sweep) {
        const Sweep whole = sweep;
        sweep.count = whole.count / 2;
        visit(part);
        part.address += sweep.count * whole.stride;
        part.position += sweep.count * whole.step;
        sweep.count = whole.count - sweep.count;
        visit(part);
    }

    void visit_entries(const Part& part) {
        const Node& node = *part.node;
        for (std::int64_t i = 0; i < node.count; ++i) {
            visit({node.entry(i).get(), node.start(i + 1) - node.start(i),
                   part.address + node.offset(i), part.position + node.start(i), part.sweeps});
        }
    }

    void walk_block(const Part& part) {
        const Range addresses = part.addresses();
        if (locate(addresses.begin) == nullptr && locate(addresses.end - 1) == nullptr &&
            space_.mapping_at(addresses.begin).allocation.empty()) {
            return;  // one object of the host's, and no reservation that might hide a GPU's handle
        }
        for (std::int64_t at = addresses.begin; at < addresses.end;) {
            Segment* segment = locate(at);
            if (segment != nullptr) {
                segment->stream = layout::hull(segment->stream, part.stream());
            }
            at = segment != nullptr ? segment->mapping.addresses.end : granule_of(at) + kGranule;
        }
    }

    const AddressSpace& space_;
    std::map<std::int64_t, Segment> segments_;                   // by the end of their addresses
    std::unordered_map<std::int64_t, std::int64_t> host_bytes_;  // a byte of data for each granule
    std::vector<Segment*> crossed_;
};

}  // namespace

std::vector<Range> Buffer::gpu_addresses() const {
    std::vector<Range> addresses;
    addresses.reserve(segments.size());
    for (const Segment& segment : segments) {
        addresses.push_back(segment.mapping.addresses);
    }
    return addresses;
}

std::vector<Mapping> Buffer::mappings() const {
    std::vector<Mapping> all;
    all.reserve(segments.size());
    for (const Segment& segment : segments) {
        all.push_back(segment.mapping);
    }
    return all;
}

Buffer classify(const layout::Layout& layout, Range range, const AddressSpace& space) {
    const layout::Layout part = layout::slice(layout, range);
    Classifier classifier(space);
    if (part.node) {
        classifier.start(part, range.begin);
    }
    return classifier.finish(layout);
}

Buffer classify(const layout::Layout& layout, Range range) {
    static const AddressSpace process;
    return cuda::in_use() ? classify(layout, range, process) : Buffer{layout, {}, true};
}

bool touches_gpu(const layout::Layout& layout, Range range) {
    range = layout::intersection(range, {0, layout.size()});
    bool first = false;
    layout::for_each_block(
        layout, {range.begin, std::min(range.begin + 1, range.end)},
        [&](std::int64_t at, std::int64_t, std::int64_t) { first = mapping_at(at).on_gpu(); });
    try {
        return first || classify(layout, range).touches_gpu();
    } catch (const std::bad_alloc&) {  // for a slice of a table, which the whole does not need
        return classify(layout, {0, layout.size()}).touches_gpu();
    }
}

bool is_plain_host(Range addresses) {
    if (addresses.empty() || !cuda::in_use()) {
        return true;
    }
    const Mapping first = mapping_at(addresses.begin);
    if (first.kind == Kind::pinned) {
        return first.addresses.covers(addresses);
    }
    return first.kind == Kind::host &&
           (granule_of(addresses.begin) == granule_of(addresses.end - 1) ||
            mapping_at(addresses.end - 1).kind == Kind::host);
}

}  // namespace ucxvmm::memory
