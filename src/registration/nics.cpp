#include "registration/nics.hpp"

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <span>
#include <utility>

namespace ucxvmm::registration {
namespace {

template <auto Release, class T>
auto owned(T* handle) {
    const auto release = [](T* it) { Release(it); };
    return std::unique_ptr<T, decltype(release)>(handle, release);
}

// UCX does not ask a plain verbs device which operations may fault.
bool transfers_may_fault(const char* name) {
    constexpr unsigned kNeeded =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    int count = 0;
    const auto devices = owned<ibv_free_device_list>(ibv_get_device_list(&count));
    for (ibv_device* device :
         std::span(devices.get(), devices ? static_cast<std::size_t>(count) : 0)) {
        if (std::strcmp(ibv_get_device_name(device), name) == 0) {
            const auto context = owned<ibv_close_device>(ibv_open_device(device));
            ibv_device_attr_ex attributes{};
            return context && ibv_query_device_ex(context.get(), nullptr, &attributes) == 0 &&
                   (attributes.odp_caps.per_transport_caps.rc_odp_caps & kNeeded) == kNeeded;
        }
    }
    return false;
}

// Where UCX has turned ODP off it pins without saying so, and a page without access cannot be.
bool registers_unpinned(uct_md_h domain) {
    void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    constexpr unsigned kFlags =
        UCT_MD_MEM_ACCESS_RMA | UCT_MD_MEM_FLAG_NONBLOCK | UCT_MD_MEM_FLAG_HIDE_ERRORS;
    uct_mem_h handle = nullptr;
    const bool done = page != MAP_FAILED &&
                      uct_md_mem_reg(domain, page, 1, kFlags, &handle) == UCS_OK &&
                      uct_md_mem_dereg(domain, handle) == UCS_OK;
    munmap(page, 1);
    return done;
}

std::vector<Nic> find_nics() {
    constexpr std::uint64_t kTakesDmabufs = 1U << 10U;  // uct.h names it from 1.14 on
    Component verbs("ib", "IB_");
    verbs.set("ODP_MEM_TYPES", "cuda-managed");
    std::vector<Nic> nics;
    for (const auto& [name] : verbs.domains()) {
        uct_md_attr_t found{};
        if (const auto domain = verbs.open(name);
            domain && uct_md_query(domain.get(), &found) == UCS_OK) {
            nics.push_back(
                {name, transfers_may_fault(name) && registers_unpinned(domain.get()),
                 (found.cap.flags & kTakesDmabufs) != 0,
                 (found.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0,
                 (found.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED)) != 0});
        }
    }
    return nics;
}

}  // namespace

Component::Component(const char* name, std::string prefix) : prefix_(std::move(prefix)) {
    uct_component_h* all = nullptr;
    unsigned count = 0;
    if (uct_query_components(&all, &count) != UCS_OK) {
        return;
    }
    const auto list = owned<uct_release_component_list>(all);
    for (uct_component_h one : std::span(all, count)) {
        uct_component_attr_t found{UCT_COMPONENT_ATTR_FIELD_NAME};
        uct_md_config_t* config = nullptr;
        if (uct_component_query(one, &found) == UCS_OK && std::strcmp(found.name, name) == 0 &&
            uct_md_config_read(one, nullptr, nullptr, &config) == UCS_OK) {
            handle_ = one;
            config_.reset(config, uct_config_release);
            found.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
            domains_.resize(uct_component_query(one, &found) == UCS_OK ? found.md_resource_count
                                                                       : 0);
            found.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
            found.md_resources = domains_.data();
            if (!domains_.empty() && uct_component_query(one, &found) != UCS_OK) {
                domains_.clear();
            }
        }
    }
}

std::string Component::get(const char* option) const {
    std::array<char, 256> value{};
    return config_ && uct_config_get(config_.get(), option, value.data(), value.size()) == UCS_OK
               ? value.data()
               : "";
}

// From 1.17 on the name has the prefix, and before that it has none.
std::string Component::set(const char* option, const std::string& value) {
    for (const std::string& name : {prefix_ + option, std::string(option)}) {
        if (config_ && uct_config_modify(config_.get(), name.c_str(), value.c_str()) == UCS_OK) {
            return name;
        }
    }
    return {};
}

std::shared_ptr<uct_md> Component::open(const char* domain) const {
    uct_md_h opened = nullptr;
    if (uct_md_open(handle_, domain, config_.get(), &opened) != UCS_OK) {
        return nullptr;
    }
    return {opened, uct_md_close};
}

const std::vector<Nic>& probe_nics() {
    static const std::vector<Nic> nics = find_nics();
    return nics;
}

}  // namespace ucxvmm::registration
