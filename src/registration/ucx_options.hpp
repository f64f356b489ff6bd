// What a UCX can do, and the options that make an unpatched one keep to the plan.
#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <string>
#include <vector>

#include "registration/plan.hpp"

namespace ucxvmm::registration {

struct UcxOption {
    std::string name;  // in the environment, after UCX_
    std::string key;   // for ucp_config_modify()
    std::string value;
    std::string fault;  // what goes wrong without it
};

// As the environment and ucx.conf set it.
std::shared_ptr<ucp_config_t> read_config();

// A context has only the transports and devices that its configuration selects.
UcxFacts probe_ucx(ucp_context_h context);
std::vector<Nic> nics_of(ucp_context_h context);
Abilities abilities(ucp_context_h context);

// Whether to ask for on-demand paging, before there is a context.
bool wants_on_demand();

std::vector<UcxOption> options_for(const ucp_config_t* config, bool on_demand);

// Warns once for each setting in the environment that it overrides.
void apply_options(ucp_config_t* config);

}  // namespace ucxvmm::registration
