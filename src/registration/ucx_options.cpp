#include "registration/ucx_options.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cuda/driver.hpp"

namespace ucxvmm::registration {
namespace {

// UCP has no other way to tell an option's value, or the domains of a context.
template <class Print>
std::string printed(Print print) {
    char* data = nullptr;
    std::size_t size = 0;
    std::FILE* stream = open_memstream(&data, &size);
    if (stream == nullptr) {
        throw std::bad_alloc();
    }
    print(stream);
    const bool whole = std::fclose(stream) == 0;
    const std::unique_ptr<char, void (*)(void*)> owner(data, std::free);
    return whole ? std::string(data, size) : throw std::bad_alloc();
}

// UCP's own options are printed with UCX_, and those that it keeps for UCT without.
std::optional<std::string> value_in(const ucp_config_t* config, const std::string& name) {
    const std::string all = '\n' + printed([&](std::FILE* stream) {
                                ucp_config_print(config, stream, nullptr, UCS_CONFIG_PRINT_CONFIG);
                            });
    const std::size_t line = all.rfind('\n' + name + '=');
    if (line == std::string::npos) {
        return std::nullopt;
    }
    const std::size_t first = line + name.size() + 2;
    return all.substr(first, all.find('\n', first) - first);
}

std::string with_managed(const std::string& list) {
    if (list.find("cuda-managed") != std::string::npos) {
        return list;
    }
    return list.empty() ? "cuda-managed" : list + ",cuda-managed";
}

// UCX asks this of the first GPU, for all of them.
bool exports_dmabufs() {
    static const bool allowed = !Component("cuda_cpy", "").get("DMABUF").starts_with('n');
    int supported = 0;
    cuda::driver().cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 0);
    return allowed && supported != 0;
}

}  // namespace

std::shared_ptr<ucp_config_t> read_config() {
    ucp_config_t* config = nullptr;
    if (const ucs_status_t status = ucp_config_read(nullptr, nullptr, &config); status != UCS_OK) {
        throw Error(Code::transport, "UCX refuses its options: ", ucs_status_string(status));
    }
    return {config, ucp_config_release};
}

UcxFacts probe_ucx(ucp_context_h context) {
    static const bool old_protocols = value_in(read_config().get(), "UCX_PROTO_ENABLE") == "n";
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    ucp_context_attr_t found{UCP_ATTR_FIELD_MEMORY_TYPES};
    const bool knows_cuda = ucp_context_query(context, &found) == UCS_OK &&
                            (found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    return {knows_cuda, minor, old_protocols, knows_cuda && !exports_dmabufs()};
}

std::vector<Nic> nics_of(ucp_context_h context) {
    const std::string domains =
        printed([&](std::FILE* stream) { ucp_context_print_info(context, stream); });
    std::vector<Nic> nics = probe_nics();
    std::erase_if(nics, [&](const Nic& nic) {
        return domains.find(' ' + nic.name + ' ') == std::string::npos;
    });
    return nics;
}

Abilities abilities(ucp_context_h context) {
    return abilities_of(probe_ucx(context), nics_of(context), settings().gpudirect);
}

bool wants_on_demand() {
    return settings().gpudirect != Choice::off &&
           std::ranges::any_of(probe_nics(), &Nic::on_demand);
}

// Only options that this UCX has a use for, as it warns of any other.
std::vector<UcxOption> options_for(const ucp_config_t* config, bool on_demand) {
    std::vector<UcxOption> options;
    if (Component cuda("cuda_cpy", "CUDA_COPY_"); !cuda.domains().empty()) {
        options = {{"CUDA_COPY_REG_WHOLE_ALLOC", cuda.set("REG_WHOLE_ALLOC", "off"), "off",
                    "a registration of VMM memory covers only its first handle"},
                   {"MEMTYPE_REG_WHOLE_ALLOC_TYPES", "MEMTYPE_REG_WHOLE_ALLOC_TYPES", "",
                    "a registration is replaced by a range that may not contain it"}};
    }
    Component verbs("ib", "IB_");
    const std::string types =
        with_managed(value_in(config, "IB_ODP_MEM_TYPES").value_or(verbs.get("ODP_MEM_TYPES")));
    if (const std::string key = verbs.set("ODP_MEM_TYPES", types); on_demand && !key.empty()) {
        // The second alone would do harm: it also lets managed memory be pinned.
        options.push_back(
            {"REG_NONBLOCK_MEM_TYPES", "REG_NONBLOCK_MEM_TYPES",
             with_managed(value_in(config, "UCX_REG_NONBLOCK_MEM_TYPES").value_or("")),
             "managed memory is pinned, which fails"});
        options.push_back(
            {"IB_ODP_MEM_TYPES", key, types, "managed memory is not registered with the NIC"});
    }
    return options;
}

void apply_options(ucp_config_t* config) {
    for (const UcxOption& option : options_for(config, wants_on_demand())) {
        // A release refuses an option that it lacks, and then it lacks the fault too.
        const bool applied =
            !option.key.empty() &&
            ucp_config_modify(config, option.key.c_str(), option.value.c_str()) == UCS_OK;
        const char* own = std::getenv(("UCX_" + option.name).c_str());
        if (applied && own != nullptr && option.value != own) {
            warn_once(text("using UCX_", option.name, "=", option.value, " and not your '", own,
                           "', with which ", option.fault));
        }
    }
}

}  // namespace ucxvmm::registration
