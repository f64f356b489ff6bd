#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace ucxvmm {

// Keeps a map to a capacity, by dropping the entries with the lowest `last_use`. What is in use
// stays, even if the map then outgrows its capacity. Finding those visits every entry, so it is
// done once for each eighth of the map that has been added.
class LeastRecent {
  public:
    explicit LeastRecent(std::size_t capacity) : capacity_(capacity), limit_(capacity) {}

    // Before adding an entry. `drop` is given an iterator, and erases it.
    template <class Map, class InUse, class Drop>
    void make_room(Map& entries, InUse in_use, Drop drop) {
        if (entries.size() < limit_) {
            return;
        }
        std::vector<typename Map::iterator> idle;
        for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
            if (!in_use(entry->second)) {
                idle.push_back(entry);
            }
        }
        const std::size_t surplus = entries.size() + 1 - capacity_ + capacity_ / kShare;
        const auto last =
            idle.begin() + static_cast<std::ptrdiff_t>(std::min(surplus, idle.size()));
        std::ranges::nth_element(idle, last, {}, [](auto entry) { return entry->second.last_use; });
        std::for_each(idle.begin(), last, drop);
        limit_ = std::max(capacity_, entries.size() + entries.size() / kShare);
    }

    template <class Map, class InUse>
    void make_room(Map& entries, InUse in_use) {
        make_room(entries, in_use, [&](auto entry) { entries.erase(entry); });
    }

  private:
    static constexpr std::size_t kShare = 8;

    std::size_t capacity_;
    std::size_t limit_;
};

}  // namespace ucxvmm
