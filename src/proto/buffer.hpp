#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/immovable.hpp"
#include "base/ref.hpp"
#include "memory/classify.hpp"
#include "peer/exports.hpp"

namespace ucxvmm::proto {

struct Peer;

// A layout at an address, with the memory under it. It belongs to one VCI, and stands for the same
// memory as long as it lives.
struct Buffer : memory::Buffer, Counted, Immovable {
    // The number by which a peer knows this buffer.
    struct Name {
        Peer* peer;
        std::uint32_t number;
        std::vector<std::shared_ptr<const peer::Shared>> exports;
        std::uint64_t revocations;  // of the VCI's exports, when these were taken
    };

    explicit Buffer(memory::Buffer found, Status why = {});
    // Has the peers forget it.
    ~Buffer();

    // A failure is kept, not thrown: an allocation that is shorter than the type may yet hold the
    // message. The result is then not `classified`.
    static Ref<Buffer> classify(const layout::Layout& layout, layout::Range part);
    static Ref<Buffer> classify(const layout::Layout& layout) {
        return classify(layout, {0, layout.size()});
    }
    static Ref<Buffer> of_host(layout::Range addresses);
    // Touches no memory. Its message takes its place in the order, and fails at both ends.
    static Ref<Buffer> failed(std::int64_t bytes, const Status& why);

    std::uint64_t serial;  // never used again
    Status failure;
    bool classified = true;
    std::vector<Name> names;         // by peer
    std::vector<std::int64_t> cuts;  // if it is made of several buffers, where each ends
};

// Where a message's bytes lie. Adjacent bytes of the host's, the common case, need no Buffer.
struct Place {
    layout::Range host;
    Ref<Buffer> buffer;

    [[nodiscard]] std::int64_t size() const { return buffer ? buffer->layout.size() : host.size(); }
    [[nodiscard]] Ref<Buffer> as_buffer() const { return buffer ? buffer : Buffer::of_host(host); }
};

}  // namespace ucxvmm::proto
