#include "acceptance/rounds.hpp"

#include <algorithm>
#include <map>

namespace ucxvmm::check {

// In round r of a tournament of n, two players meet if their numbers add up to r modulo n.
std::vector<int> partners_of(int rank, const std::vector<std::string>& hosts) {
    std::map<std::string, std::vector<std::size_t>> nodes;
    std::size_t fullest = 0;
    for (std::size_t other = 0; other < hosts.size(); ++other) {
        nodes[hosts[other]].push_back(other);
        fullest = std::max(fullest, nodes[hosts[other]].size());
    }
    const auto self = static_cast<std::size_t>(rank);
    const std::vector<std::size_t>& node = nodes[hosts.at(self)];
    const auto seat = static_cast<std::size_t>(std::ranges::find(node, self) - node.begin());

    std::vector<int> partners;
    for (std::size_t round = 0; round < hosts.size(); ++round) {
        if (fullest > 1 && round < fullest) {
            const std::size_t near = node[(2 * node.size() - 1 - seat + round) % node.size()];
            partners.push_back(round < node.size() && near != self ? static_cast<int>(near)
                                                                   : kIdle);
        }
        if (nodes.size() > 1) {
            const std::size_t far = (hosts.size() - 1 - self + round) % hosts.size();
            partners.push_back(hosts[far] != hosts[self] ? static_cast<int>(far) : kIdle);
        }
    }
    return partners;
}

}  // namespace ucxvmm::check
