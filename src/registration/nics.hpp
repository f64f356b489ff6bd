// What libibverbs says that each NIC can do.
#pragma once

#include <string>
#include <vector>

namespace ucxvmm::registration {

struct Nic {
    std::string name;
    bool on_demand = false;  // registers without pinning (ODP)
    bool dmabuf = false;
    bool peer_memory = false;
};

// Empty where there is no RDMA device, or no support for one.
std::vector<Nic> probe_nics();

}  // namespace ucxvmm::registration
