#include "layout/host_copy.hpp"

#include <algorithm>
#include <cstring>

#include "layout/blocks.hpp"

namespace ucxvmm::layout {
namespace {

// The common element sizes become one move rather than a call.
inline void copy_block(std::byte* to, const std::byte* from, std::int64_t size) {
    switch (size) {
        case 4:
            std::memcpy(to, from, 4);
            break;
        case 8:
            std::memcpy(to, from, 8);
            break;
        case 16:
            std::memcpy(to, from, 16);
            break;
        default:
            std::memcpy(to, from, static_cast<std::size_t>(size));
    }
}

// Calls copy(address, index, size), where the index counts from the start of the range.
template <class Copy>
void for_each_kept(const Layout& layout, Range range, std::span<const Range> skipped, Copy copy) {
    if (skipped.empty()) {
        for_each_block(layout, range, [&](std::int64_t at, std::int64_t position, std::int64_t n) {
            copy(at, position - range.begin, n);
        });
        return;
    }
    for_each_block(layout, range, [&](std::int64_t first, std::int64_t position, std::int64_t n) {
        auto next = std::partition_point(skipped.begin(), skipped.end(),
                                         [&](Range window) { return window.end <= first; });
        for (std::int64_t at = first; at < first + n; at = (next++)->end) {
            const std::int64_t stop =
                next == skipped.end() ? first + n : std::min(first + n, next->begin);
            if (at < stop) {
                copy(at, position - range.begin + (at - first), stop - at);
            }
            if (next == skipped.end()) {
                break;
            }
        }
    });
}

}  // namespace

void pack(const Layout& from, Range range, std::byte* packed, std::span<const Range> skipped) {
    for_each_kept(from, range, skipped, [&](std::int64_t at, std::int64_t index, std::int64_t n) {
        copy_block(packed + index, pointer_to(at), n);
    });
}

void unpack(const std::byte* packed, const Layout& to, Range range,
            std::span<const Range> skipped) {
    for_each_kept(to, range, skipped, [&](std::int64_t at, std::int64_t index, std::int64_t n) {
        copy_block(pointer_to(at), packed + index, n);
    });
}

}  // namespace ucxvmm::layout
