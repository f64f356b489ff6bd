#pragma once

namespace ucxvmm::peer {

// The entry of a map with the lowest `last_use` among those not in use, or the end.
template <class Map, class InUse>
typename Map::iterator least_recent(Map& entries, InUse in_use) {
    auto oldest = entries.end();
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
        if (!in_use(entry->second) &&
            (oldest == entries.end() || entry->second.last_use < oldest->second.last_use)) {
            oldest = entry;
        }
    }
    return oldest;
}

}  // namespace ucxvmm::peer
