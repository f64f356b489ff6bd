// The options that make an unpatched UCX keep to the plan.
#pragma once

#include <ucp/api/ucp.h>

#include <string>
#include <vector>

#include "registration/plan.hpp"

namespace ucxvmm::registration {

struct UcxOption {
    std::string name;  // without UCX_
    std::string value;
    std::string fault;  // what goes wrong without it
};

// Of the UCX that is loaded.
UcxFacts probe_ucx();

// Of this process, found on the first call.
const Abilities& abilities();

std::vector<UcxOption> options_for(const UcxFacts& ucx, bool on_demand);

// Warns once for each of the user's own settings that it overrides.
void apply_options(ucp_config_t* config);

}  // namespace ucxvmm::registration
