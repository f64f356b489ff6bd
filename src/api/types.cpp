// The compiled layouts of MPI's datatypes, by handle.
#include "api/types.hpp"

#include <mutex>
#include <unordered_map>
#include <vector>

#include "api/boundary.hpp"
#include "api/buffers.hpp"
#include "layout/canonical.hpp"
#include "layout/constructors.hpp"
#include "layout/host_copy.hpp"

namespace ucxvmm::api {
namespace {

using layout::Element;
using layout::Layout;
using layout::Numbers;

struct Table {
    std::mutex mutex;
    std::unordered_map<int, Layout> layouts;
};

// Never destroyed, because MPI may be finalised by an exit handler.
Table& table() {
    static auto* const instance = new Table;
    return *instance;
}

Element element_of(const ucxvmm_element& element) {
    if (element.key == 0) {
        return {layout::bytes_at(element.offset, element.size), element.extent};
    }
    const std::lock_guard lock(table().mutex);
    const auto found = table().layouts.find(element.key);
    if (found == table().layouts.end() || found->second.size() != element.size) {
        throw Error(Code::internal, "the layout of datatype ", Hex{element.key},
                    " is missing or disagrees with MPI about its size");
    }
    return {found->second, element.extent};
}

// Hands out a constructor's arguments in order.
class Arguments {
  public:
    explicit Arguments(Numbers numbers) : rest_(numbers) {}

    Numbers take(std::int64_t count) {
        if (count < 0 || count > std::ssize(rest_)) {
            throw Error(Code::type, "a datatype's constructor lacks arguments");
        }
        const Numbers taken = rest_.first(static_cast<std::size_t>(count));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }

    std::int64_t next() { return take(1).front(); }

    layout::Order order() {
        return next() == UCXVMM_ORDER_C ? layout::Order::c : layout::Order::fortran;
    }

  private:
    Numbers rest_;
};

Layout build_subarray(Arguments in, const Element& element) {
    const std::int64_t axes = in.next();
    const Numbers sizes = in.take(axes);
    const Numbers subsizes = in.take(axes);
    const Numbers starts = in.take(axes);
    return layout::subarray(sizes, subsizes, starts, in.order(), element);
}

Layout build_darray(Arguments in, const Element& element) {
    static_assert(static_cast<int>(layout::Distribution::block) == UCXVMM_DISTRIBUTE_BLOCK &&
                  static_cast<int>(layout::Distribution::cyclic) == UCXVMM_DISTRIBUTE_CYCLIC);
    const std::int64_t rank = in.take(2).back();
    const std::int64_t count = in.next();
    const Numbers sizes = in.take(count);
    const Numbers distributions = in.take(count);
    const Numbers blocks = in.take(count);
    const Numbers processes = in.take(count);
    std::vector<layout::DistributedAxis> axes;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        axes.push_back({sizes[i], static_cast<layout::Distribution>(distributions[i]), blocks[i],
                        processes[i]});
    }
    return layout::darray(rank, axes, in.order(), element);
}

Layout build(ucxvmm_constructor constructor, Arguments in, const std::vector<Element>& children) {
    if (constructor == UCXVMM_TYPE_STRUCT) {
        const Numbers lengths = in.take(in.next());
        if (lengths.size() != children.size()) {
            throw Error(Code::type, "a struct needs one type for each member");
        }
        return layout::structure(lengths, in.take(std::ssize(lengths)), children);
    }
    const Element& element = children.at(0);
    const bool in_bytes = constructor == UCXVMM_TYPE_HVECTOR ||
                          constructor == UCXVMM_TYPE_HINDEXED_BLOCK ||
                          constructor == UCXVMM_TYPE_HINDEXED;
    const std::int64_t unit = in_bytes ? 1 : element.extent;
    switch (constructor) {
        case UCXVMM_TYPE_CONTIGUOUS:
            return layout::contiguous(in.next(), element);
        case UCXVMM_TYPE_VECTOR:
        case UCXVMM_TYPE_HVECTOR: {
            const Numbers numbers = in.take(3);
            return layout::hvector(numbers[0], numbers[1],
                                   layout::checked_product(numbers[2], unit), element);
        }
        case UCXVMM_TYPE_INDEXED_BLOCK:
        case UCXVMM_TYPE_HINDEXED_BLOCK: {
            const Numbers numbers = in.take(2);
            return layout::indexed_block(numbers[1], in.take(numbers[0]), unit, element);
        }
        case UCXVMM_TYPE_INDEXED:
        case UCXVMM_TYPE_HINDEXED: {
            const Numbers lengths = in.take(in.next());
            return layout::indexed(lengths, in.take(std::ssize(lengths)), unit, element);
        }
        case UCXVMM_TYPE_SUBARRAY:
            return build_subarray(in, element);
        case UCXVMM_TYPE_DARRAY:
            return build_darray(in, element);
        default:
            return element.layout;
    }
}

}  // namespace

Layout layout_of(const ucxvmm_buffer& buffer) {
    return layout::contiguous(buffer.count, element_of(buffer.element))
        .shifted(layout::address_of(buffer.address));
}

std::optional<layout::Range> adjacent_bytes(const ucxvmm_buffer& buffer) {
    const ucxvmm_element& element = buffer.element;
    if (element.key != 0 || (element.extent != element.size && element.size != 0)) {
        return std::nullopt;
    }
    const std::int64_t first = layout::address_of(buffer.address) + element.offset;
    return layout::Range{first, first + buffer.count * element.size};
}

void forget_all_types() {
    forget_all_buffers();
    const std::lock_guard lock(table().mutex);
    table().layouts.clear();
}

}  // namespace ucxvmm::api

using ucxvmm::api::table;

bool ucxvmm_type_known(int key) {
    const std::lock_guard lock(table().mutex);
    return table().layouts.contains(key);
}

ucxvmm_code ucxvmm_type_define(int key, ucxvmm_constructor constructor, const int64_t* arguments,
                               size_t argument_count, const ucxvmm_element* children,
                               size_t child_count) {
    namespace api = ucxvmm::api;
    return api::guarded([&] {
        std::vector<api::Element> elements;
        elements.reserve(child_count);
        for (const ucxvmm_element& child : std::span(children, child_count)) {
            elements.push_back(api::element_of(child));
        }
        auto built = api::build(constructor, api::Arguments({arguments, argument_count}), elements);
        const std::lock_guard lock(table().mutex);
        table().layouts.try_emplace(key, std::move(built));
    });
}

void ucxvmm_type_forget(int key) {
    const std::lock_guard lock(table().mutex);
    if (table().layouts.erase(key) != 0) {
        ucxvmm::api::forget_buffers_of(key);
    }
}
