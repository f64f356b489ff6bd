#include "mpi/constructors.hpp"

#include "base/error.hpp"

namespace ucxvmm::mpi {
namespace {

using layout::Element;
using layout::Layout;
using layout::Numbers;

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
    axes.reserve(sizes.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        axes.push_back({sizes[i], static_cast<layout::Distribution>(distributions[i]), blocks[i],
                        processes[i]});
    }
    return layout::darray(rank, axes, in.order(), element);
}

}  // namespace

Layout build(ucxvmm_constructor constructor, Numbers arguments,
             const std::vector<Element>& children) {
    Arguments in(arguments);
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

}  // namespace ucxvmm::mpi
