#include "transport/assembly.hpp"

#include <algorithm>

namespace ucxvmm::transport {

Assembly::Assembly(const Header& header) : header_(header), missing_(header.size) {
    if (!attempt([&] { room_ = exec::heap_lease(static_cast<std::int64_t>(header.size)); }).ok()) {
        room_ = exec::heap_lease(static_cast<std::int64_t>(std::min(header.size, kFragmentBytes)));
    }
}

bool Assembly::add(const FragmentHeader& where, std::span<const std::byte> fragment) {
    Reader::require(where.header.size == header_.size && fragment.size() <= missing_);
    if (where.offset < body().size()) {
        std::copy(fragment.begin(), fragment.end(), room_.data + where.offset);
    }
    return (missing_ -= fragment.size()) == 0;
}

}  // namespace ucxvmm::transport
