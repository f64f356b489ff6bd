// What UCX's memory domains can do with each NIC.
#pragma once

#include <uct/api/uct.h>

#include <memory>
#include <string>
#include <vector>

namespace ucxvmm::registration {

// A component of UCT, with its options as the environment and ucx.conf set them.
class Component {
  public:
    // It has no domains and no options if this UCX lacks it.
    Component(const char* name, std::string prefix);

    [[nodiscard]] std::string get(const char* option) const;

    // Returns the name by which ucp_config_modify() does the same, or nothing if there is no such
    // option. That call takes other names too, and then they have no effect.
    std::string set(const char* option, const std::string& value);

    // Null if it fails.
    [[nodiscard]] std::shared_ptr<uct_md> open(const char* domain) const;

    [[nodiscard]] const auto& domains() const { return domains_; }

  private:
    std::string prefix_;
    uct_component_h handle_ = nullptr;
    std::shared_ptr<uct_md_config_t> config_;
    std::vector<uct_md_resource_desc_t> domains_;
};

struct Nic {
    std::string name;
    bool on_demand = false;  // registers without pinning (ODP)
    bool dmabuf = false;
    bool peer_memory = false;
    bool lists_managed = false;  // among the types that it registers, once it is asked to
};

// All that UCX can open, found on the first call.
const std::vector<Nic>& probe_nics();

}  // namespace ucxvmm::registration
