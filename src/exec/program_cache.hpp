#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "cuda/context.hpp"
#include "exec/uploader.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::exec {

// The programs of irregular layouts, in one context's memory. The memory of a layout that is gone
// goes to the next one rather than back to the driver, where freeing waits for every kernel.
class ProgramCache {
  public:
    explicit ProgramCache(cuda::ContextPtr context) : context_(std::move(context)) {}

    // Valid for work on the uploader's stream, always the same one, for as long as the node lives.
    // Nodes of the same shape get the same address.
    std::int64_t address_of(const layout::NodePtr& node, Uploader& uploader);

  private:
    struct Entry {
        std::weak_ptr<const layout::Node> node;
        std::size_t capacity;
        cuda::DeviceMemory memory;
    };

    Entry make_entry(const layout::NodePtr& node, Uploader& uploader);
    void sweep();

    cuda::ContextPtr context_;
    std::map<std::pair<std::uint64_t, std::uint64_t>, Entry> entries_;  // by node hash and id
    std::multimap<std::size_t, cuda::DeviceMemory> spare_;              // by capacity
    std::size_t unswept_bytes_ = 0;
};

}  // namespace ucxvmm::exec
