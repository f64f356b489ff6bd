#include "mpi/types.hpp"

#include <vector>

#include "layout/canonical.hpp"
#include "mpi/constructors.hpp"

namespace ucxvmm::mpi {
namespace {

layout::Element element_of(const ucxvmm_element& element, const TypePtr& type) {
    return {type ? type->layout : layout::bytes_at(element.offset, element.size), element.extent};
}

// Shared parts count each time, so a deep type's walk is cut short.
std::uint64_t table_entries(const layout::NodePtr& node, int levels = 4) {
    if (!node || levels == 0) {
        return 0;
    }
    const bool table = node->shape != layout::Shape::stride;
    std::uint64_t entries =
        node->offsets.size() + table_entries(node->child, table ? levels - 1 : levels);
    for (std::size_t i = 0; i < std::min<std::size_t>(node->entries.size(), 16); ++i) {
        entries += table_entries(node->entries[i], levels - 1);
    }
    return entries;
}

}  // namespace

void Types::define(int key, ucxvmm_constructor constructor, layout::Numbers arguments,
                   std::span<const ucxvmm_element> children) {
    if_memory_allows("a datatype's layout", [&] {
        std::vector<layout::Element> elements;
        elements.reserve(children.size());
        for (const ucxvmm_element& child : children) {
            elements.push_back(element_of(child, find(child)));
        }
        auto type = std::make_shared<Type>();
        type->layout = build(constructor, arguments, elements);
        const std::lock_guard lock(mutex_);
        types_.try_emplace(key, std::move(type));
    });
}

void Types::forget(int key) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = types_.extract(key)) {
        entry.mapped()->forgotten = true;
        forgotten_ += 1 + table_entries(entry.mapped()->layout.node) / 128;
    }
}

TypePtr Types::known(int key) {
    const std::lock_guard lock(mutex_);
    const auto found = types_.find(key);
    return found != types_.end() ? found->second : nullptr;
}

TypePtr Types::find(const ucxvmm_element& element) {
    if (element.key == 0) {
        return nullptr;
    }
    TypePtr type = known(element.key);
    if (!type) {
        status_of(definer_(element.key)).throw_if_failed();
        type = known(element.key);
    }
    if (!type || type->layout.size() != element.size) {
        throw Error(Code::internal, "the layout of datatype ", Hex{element.key},
                    " is missing or disagrees with MPI about its size");
    }
    return type;
}

layout::Layout Types::layout_of(const ucxvmm_buffer& buffer, const TypePtr& type) {
    return layout::contiguous(buffer.count, element_of(buffer.element, type))
        .shifted(layout::address_of(buffer.address));
}

}  // namespace ucxvmm::mpi
