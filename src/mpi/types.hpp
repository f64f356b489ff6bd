// The compiled layouts of MPI's datatypes, by handle. Thread safe.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "base/error.hpp"
#include "base/immovable.hpp"
#include "layout/constructors.hpp"
#include "layout/host_copy.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::mpi {

struct Type {
    layout::Layout layout;
    // Its handle may now be another type's.
    std::atomic<bool> forgotten = false;
};

using TypePtr = std::shared_ptr<Type>;

class Types : Immovable {
  public:
    explicit Types(decltype(ucxvmm_job::define_type) definer) : definer_(definer) {}

    void define(int key, ucxvmm_constructor constructor, layout::Numbers arguments,
                std::span<const ucxvmm_element> children);
    void forget(int key);
    // Grows with each type that is forgotten, by about the KiB of its tables.
    [[nodiscard]] std::uint64_t forgotten() const { return forgotten_; }

    // Null for adjacent bytes. Has the type defined if it is new.
    TypePtr find(const ucxvmm_element& element);
    // The layout of a whole buffer, with addresses for offsets.
    layout::Layout layout_of(const ucxvmm_buffer& buffer) {
        return layout_of(buffer, find(buffer.element));
    }
    static layout::Layout layout_of(const ucxvmm_buffer& buffer, const TypePtr& type);

  private:
    TypePtr known(int key);

    decltype(ucxvmm_job::define_type) definer_;
    std::mutex mutex_;
    std::unordered_map<int, TypePtr> types_;
    std::atomic<std::uint64_t> forgotten_ = 0;
};

inline std::int64_t size_of(const ucxvmm_buffer& buffer) {
    return buffer.count * buffer.element.size;
}

// The addresses of a buffer without gaps, found without building a layout.
inline std::optional<layout::Range> adjacent_bytes(const ucxvmm_buffer& buffer) {
    const ucxvmm_element& element = buffer.element;
    if (element.key != 0 || (element.extent != element.size && element.size != 0)) {
        return std::nullopt;
    }
    const std::int64_t first = layout::address_of(buffer.address) + element.offset;
    return layout::Range{first, first + size_of(buffer)};
}

inline ucxvmm_buffer bytes_at(std::int64_t address, std::int64_t bytes) {
    return {layout::pointer_to(address), bytes, {.size = 1, .extent = 1}};
}

inline Status status_of(const ucxvmm_failure* failure) {
    return failure != nullptr ? Status{static_cast<Code>(failure->code), failure->cause} : Status{};
}

}  // namespace ucxvmm::mpi
