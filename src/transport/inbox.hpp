#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>

#include "transport/assembly.hpp"
#include "transport/protocol.hpp"

namespace ucxvmm::transport {

// Buffers are used again, unless a large table has made them longer than this.
inline constexpr std::size_t kMostKeptBytes = std::size_t{64} << 10;

// Valid only while it is being handled.
struct Message {
    PeerId from;
    Header header;
    Reader body;
    bool cut_short = false;  // there was memory only for the first kFragmentBytes
};

// The active messages that have arrived, put in the order in which each peer sent them.
class Inbox {
  public:
    explicit Inbox(int ranks) : ranks_(ranks) {}

    // These copy the bytes, and throw if they are malformed.
    void accept(std::span<const std::byte> bytes);
    void accept_fragment(const FragmentHeader& where, std::span<const std::byte> fragment);

    [[nodiscard]] bool empty() const { return ready_.empty(); }

    // Handles every message, and keeps the first failure.
    template <class Handle>
    void take(Handle handle, Status& fault) {
        // A message to this same worker arrives while it is being sent.
        while (!ready_.empty()) {
            ready_.swap(reading_);
            for (Reader in(reading_); !in.rest().empty();) {
                const auto from = in.get<PeerId>();
                Reader all = in.take(in.get<std::uint64_t>());
                fault.keep_first(attempt([&] {
                    while (!all.rest().empty()) {
                        const Message message = next_message(from, all);
                        fault.keep_first(attempt([&] { handle(message); }));
                    }
                }));
            }
            reading_.clear();
            if (reading_.capacity() > kMostKeptBytes) {
                reading_ = Bytes();
            }
        }
        assembled_.reset();
    }

  private:
    struct Order {
        std::uint64_t delivered = 0;
        std::map<std::uint64_t, Bytes> early;
    };

    Message next_message(PeerId from, Reader& in);

    int ranks_;
    std::unordered_map<PeerId, Order> orders_;
    Bytes ready_;  // for each envelope its sender, its size and its contents
    Bytes reading_;
    std::map<std::pair<PeerId, std::uint64_t>, Assembly> assemblies_;  // by sender and sequence
    std::optional<Assembly> assembled_;                                // the one being handled
};

}  // namespace ucxvmm::transport
