#pragma once

#include <cstdint>
#include <span>

#include "exec/staging.hpp"
#include "transport/protocol.hpp"

namespace ucxvmm::transport {

// A long message, put together from fragments that come in any order. If there is no memory for
// all of it, the first fragment is kept.
class Assembly {
  public:
    explicit Assembly(const Header& header);

    // Returns whether that was the last.
    bool add(const FragmentHeader& where, std::span<const std::byte> fragment);

    [[nodiscard]] const Header& header() const { return header_; }
    [[nodiscard]] std::span<const std::byte> body() const {
        return {room_.data, static_cast<std::size_t>(room_.size)};
    }

  private:
    Header header_;
    exec::Lease room_;
    std::uint64_t missing_;
};

}  // namespace ucxvmm::transport
