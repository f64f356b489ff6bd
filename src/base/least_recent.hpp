#pragma once

#include <cstddef>

namespace ucxvmm {

// Makes room for one more entry in a map, by dropping those with the lowest `last_use`. What is in
// use stays, even if the map then outgrows its capacity.
template <class Map, class InUse, class OnDrop>
void evict(Map& entries, std::size_t capacity, InUse in_use, OnDrop on_drop) {
    while (entries.size() >= capacity) {
        auto oldest = entries.end();
        for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
            if (!in_use(entry->second) &&
                (oldest == entries.end() || entry->second.last_use < oldest->second.last_use)) {
                oldest = entry;
            }
        }
        if (oldest == entries.end()) {
            return;
        }
        on_drop(oldest->second);
        entries.erase(oldest);
    }
}

}  // namespace ucxvmm
