#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>

namespace ucxvmm::transport {

// Pairs the k-th offer of each tag with the k-th receive that matched a marker of that tag,
// whichever comes first.
template <class Offer, class Receive>
class Pairing {
  public:
    // Returns the receive that is waiting for it, or else keeps it.
    std::optional<Receive> add_offer(std::uint64_t tag, const Offer& offer) {
        std::optional<Receive> receive = take_receive(tag);
        if (!receive) {
            offers_[tag].push_back(offer);
        }
        return receive;
    }

    // For a receive for which take_offer() has nothing.
    void keep_receive(std::uint64_t tag, Receive receive) {
        receives_[tag].push_back(std::move(receive));
    }

    // The offer that the next marker of this tag will get, or null if it has not arrived.
    [[nodiscard]] const Offer* next_offer(std::uint64_t tag) const {
        const auto queue = offers_.find(tag);
        return queue == offers_.end() ? nullptr : &queue->second.front();
    }
    std::optional<Offer> take_offer(std::uint64_t tag) { return take(tag, offers_); }
    std::optional<Receive> take_receive(std::uint64_t tag) { return take(tag, receives_); }

  private:
    template <class T>
    using Queues = std::unordered_map<std::uint64_t, std::list<T>>;  // none of them empty

    template <class T>
    static std::optional<T> take(std::uint64_t tag, Queues<T>& queues) {
        const auto queue = queues.find(tag);
        if (queue == queues.end()) {
            return std::nullopt;
        }
        T first = std::move(queue->second.front());
        queue->second.pop_front();
        if (queue->second.empty()) {
            queues.erase(queue);
        }
        return first;
    }

    Queues<Offer> offers_;
    Queues<Receive> receives_;
};

}  // namespace ucxvmm::transport
