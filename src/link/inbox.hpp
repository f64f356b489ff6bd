#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "link/wire.hpp"

namespace ucxvmm::link {

// Puts one peer's active messages in the order in which it sent them, and takes them apart.
class Inbox {
  public:
    // Calls handle(message) for each control message that is now due. Throws if one is malformed.
    template <class Handle>
    void accept(std::uint32_t sequence, std::span<const std::byte> contents, Handle handle) {
        if (sequence != due_) {
            early_.try_emplace(sequence, contents.begin(), contents.end());
            return;
        }
        open(contents, handle);
        while (!early_.empty()) {
            const auto next = early_.extract(due_);
            if (!next) {
                return;
            }
            open(next.mapped(), handle);
        }
    }

  private:
    template <class Handle>
    void open(std::span<const std::byte> contents, Handle& handle) {
        due_ = (due_ + 1) % Envelope::kSequences;
        for (Reader in(contents); !in.rest().empty();) {
            const auto header = in.get<Header>();
            const Verb verb = header.verb;
            const Reader body = in.take(header.size);
            if (verb != Verb::part && parts_.empty()) {
                handle(Message{verb, header.subject, body});
                continue;
            }
            Writer(parts_).put_raw(body.rest());
            if (verb != Verb::part) {
                const Bytes whole = std::exchange(parts_, {});
                handle(Message{verb, header.subject, Reader(whole)});
            }
        }
    }

    std::uint32_t due_ = 0;
    std::map<std::uint32_t, Bytes> early_;
    Bytes parts_;
};

}  // namespace ucxvmm::link
