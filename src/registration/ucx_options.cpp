#include "registration/ucx_options.hpp"

#include <uct/api/uct.h>

#include <cstdlib>
#include <cstring>
#include <span>

#include "base/error.hpp"
#include "base/log.hpp"

namespace ucxvmm::registration {
namespace {

// The module may be there without a GPU, and then has no domain.
bool has_cuda_domain() {
    uct_component_h* components = nullptr;
    unsigned count = 0;
    if (uct_query_components(&components, &count) != UCS_OK) {
        return false;
    }
    bool found = false;
    for (uct_component_h component : std::span(components, count)) {
        uct_component_attr_t attributes{};
        attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        if (uct_component_query(component, &attributes) == UCS_OK &&
            std::strcmp(attributes.name, "cuda_cpy") == 0) {
            attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
            found = uct_component_query(component, &attributes) == UCS_OK &&
                    attributes.md_resource_count > 0;
        }
    }
    uct_release_component_list(components);
    return found;
}

const char* users_value(const std::string& name) {
    return std::getenv(("UCX_" + name).c_str());
}

// The user's own list of memory types, or else UCX's default, with managed memory in it.
std::string with_managed(const std::string& name, const char* fallback) {
    const char* own = users_value(name);
    std::string list = own != nullptr ? own : fallback;
    if (list.find("cuda-managed") != std::string::npos) {
        return list;
    }
    return list.empty() ? "cuda-managed" : list + ",cuda-managed";
}

}  // namespace

UcxFacts probe_ucx() {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    const char* protocols = users_value("PROTO_ENABLE");
    return {has_cuda_domain(), minor,
            protocols != nullptr && std::strpbrk(protocols, "yY1") == nullptr};
}

const Abilities& abilities() {
    static const Abilities found = abilities_of(probe_ucx(), probe_nics(), settings().gpudirect);
    return found;
}

// Only options that this UCX has a use for, as it warns of any other.
std::vector<UcxOption> options_for(const UcxFacts& ucx, bool on_demand) {
    if (!ucx.knows_cuda) {
        return {};
    }
    std::vector<UcxOption> options = {
        {"CUDA_COPY_REG_WHOLE_ALLOC", "off",
         "a registration of VMM memory covers only its first handle"},
        {"MEMTYPE_REG_WHOLE_ALLOC_TYPES", "",
         "a registration is replaced by a range that may not contain it"}};
    if (on_demand && ucx.minor_version >= 16) {
        // The first alone would do harm: it also lets managed memory be pinned.
        options.push_back({"IB_ODP_MEM_TYPES", with_managed("IB_ODP_MEM_TYPES", "host"),
                           "managed memory is not registered with the NIC"});
        options.push_back({"REG_NONBLOCK_MEM_TYPES", with_managed("REG_NONBLOCK_MEM_TYPES", ""),
                           "managed memory is pinned, which fails"});
    }
    if (on_demand && ucx.minor_version >= 20) {
        options.push_back(
            {"REG_NONBLOCK_FALLBACK", "n", "managed memory is pinned where ODP fails"});
    }
    return options;
}

void apply_options(ucp_config_t* config) {
    const UcxFacts ucx = probe_ucx();
    for (const UcxOption& option : options_for(ucx, ucx.knows_cuda && abilities().on_demand)) {
        // A release refuses an option that it lacks, and then it lacks the fault too.
        const bool applied =
            ucp_config_modify(config, option.name.c_str(), option.value.c_str()) == UCS_OK;
        const char* own = users_value(option.name);
        if (applied && own != nullptr && option.value != own) {
            warn_once(text("using UCX_", option.name, "=", option.value, " and not your '", own,
                           "', with which ", option.fault));
        }
    }
}

}  // namespace ucxvmm::registration
