#include "api/buffers.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "api/types.hpp"
#include "base/error.hpp"
#include "base/reserve.hpp"
#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::api {
namespace {

// Far more than the buffers of a halo exchange. A program with more starts afresh now and then.
constexpr std::size_t kCapacity = 4096;

struct Key {
    std::int64_t address;
    std::int64_t count;
    std::int64_t size;
    std::int64_t extent;

    bool operator==(const Key&) const = default;
};

struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
        return static_cast<std::size_t>(key.address + 31 * key.count);
    }
};

Key key_of(const ucxvmm_buffer& buffer) {
    const ucxvmm_element& element = buffer.element;
    return {layout::address_of(buffer.address) + element.offset, buffer.count, element.size,
            element.extent};
}

struct Known {
    std::mutex mutex;
    std::unordered_map<int, std::unordered_map<Key, memory::Buffer, Hash>> by_type;
    std::size_t added = 0;
};

// Never destroyed, because MPI may be finalised by an exit handler.
Known& known() {
    static auto* const instance = new Known;
    return *instance;
}

bool current(const memory::Segment& segment) {
    return memory::id_at(segment.mapping.addresses.begin) == segment.mapping.id;
}

// Who may reach host-located VMM can change under the same id.
bool worth_keeping(const memory::Buffer& buffer) {
    return buffer.touches_gpu() && !buffer.on_host &&
           std::none_of(buffer.segments.begin(), buffer.segments.end(), [](const auto& segment) {
               return segment.mapping.kind == memory::Kind::vmm_host;
           });
}

// Calls use(buffer) under the lock, if one is remembered.
template <class Use>
void recall(const ucxvmm_buffer& buffer, Use use) {
    const std::lock_guard lock(known().mutex);
    if (const auto type = known().by_type.find(buffer.element.key); type != known().by_type.end()) {
        if (const auto found = type->second.find(key_of(buffer)); found != type->second.end()) {
            use(found->second);
        }
    }
}

bool is_whole(const ucxvmm_buffer& buffer, layout::Range part) {
    return part == layout::Range{0, buffer.count * buffer.element.size};
}

}  // namespace

memory::Buffer classified(const ucxvmm_buffer& buffer) {
    memory::Buffer found;
    if (!cuda::in_use()) {
        return {layout_of(buffer), {}, true};
    }
    stock_reserve();
    recall(buffer, [&](const memory::Buffer& remembered) { found = remembered; });
    const bool remembered = found.touches_gpu();
    if (remembered && std::all_of(found.segments.begin(), found.segments.end(), current)) {
        return found;
    }
    const layout::Layout layout = layout_of(buffer);
    found = memory::classify(layout, {0, layout.size()});
    if (remembered || worth_keeping(found)) {
        const std::lock_guard lock(known().mutex);
        if (++known().added % kCapacity == 0) {
            known().by_type.clear();
        }
        auto& buffers = known().by_type[buffer.element.key];
        buffers.erase(key_of(buffer));
        if (worth_keeping(found)) {
            buffers.emplace(key_of(buffer), found);
        }
    }
    return found;
}

memory::Buffer classified(const ucxvmm_buffer& buffer, layout::Range part) {
    if (is_whole(buffer, part)) {
        return classified(buffer);
    }
    const layout::Layout layout = layout_of(buffer);
    if (part.size() < 0 || !layout::Range{0, layout.size()}.covers(part)) {
        throw Error(Code::argument, "bytes ", part.begin, " to ", part.end,
                    " are not within a buffer of ", layout.size());
    }
    return memory::classify(layout, part);
}

bool touches_gpu(const ucxvmm_buffer& buffer, layout::Range part) {
    std::optional<memory::Segment> first;
    if (is_whole(buffer, part)) {
        recall(buffer, [&](const memory::Buffer& found) { first = found.segments.front(); });
    }
    if (first && current(*first)) {
        return true;
    }
    const auto all = adjacent_bytes(buffer);
    return !(all && memory::is_plain_host({all->begin + part.begin, all->begin + part.end})) &&
           memory::touches_gpu(layout_of(buffer), part);
}

void forget_buffers_of(int type) {
    const std::lock_guard lock(known().mutex);
    known().by_type.erase(type);
}

void forget_all_buffers() {
    const std::lock_guard lock(known().mutex);
    known().by_type.clear();
}

}  // namespace ucxvmm::api
