// Layouts on their way to a peer. Strides are a few words and travel each time. A table or list
// beneath them can be large, so it travels once and is named by its id from then on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "base/bytes.hpp"
#include "layout/layout.hpp"

namespace ucxvmm::layout {

// The peer must decode everything that is encoded for it, in the same order.
class Encoder {
  public:
    void encode(const Layout& layout, Writer& out);

  private:
    std::vector<std::uint64_t> take_expired(std::size_t bytes_sent);

    std::unordered_map<std::uint64_t, std::weak_ptr<const Node>> sent_;
    std::size_t unsearched_bytes_ = 0;
};

// Trusts nothing: every node is built again through the checked makers.
class Decoder {
  public:
    Layout decode(Reader& in);

    [[nodiscard]] std::size_t remembered() const { return known_.size(); }

  private:
    std::unordered_map<std::uint64_t, NodePtr> known_;
};

}  // namespace ucxvmm::layout
