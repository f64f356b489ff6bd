#include "registration/nics.hpp"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <span>

namespace ucxvmm::registration {
namespace {

template <auto Release, class T>
auto owned(T* handle) {
    const auto release = [](T* it) { Release(it); };
    return std::unique_ptr<T, decltype(release)>(handle, release);
}

bool has_on_demand_paging(ibv_context* context) {
    constexpr unsigned kNeeded =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    ibv_device_attr_ex attributes{};
    return ibv_query_device_ex(context, nullptr, &attributes) == 0 &&
           (attributes.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0 &&
           (attributes.odp_caps.per_transport_caps.rc_odp_caps & kNeeded) == kNeeded;
}

// No flag tells. A driver that takes dmabufs gets as far as objecting to the descriptor.
bool takes_dmabufs(ibv_context* context) {
    const auto domain = owned<ibv_dealloc_pd>(ibv_alloc_pd(context));
    return domain &&
           ibv_reg_dmabuf_mr(domain.get(), 0, 4096, 0, -1, IBV_ACCESS_LOCAL_WRITE) == nullptr &&
           errno == EBADF;
}

bool peer_memory_module_is_loaded() {
    return access("/sys/module/nvidia_peermem", F_OK) == 0 ||
           access("/sys/kernel/mm/memory_peers/nv_mem", F_OK) == 0;
}

}  // namespace

std::vector<Nic> probe_nics() {
    int count = 0;
    const auto devices = owned<ibv_free_device_list>(ibv_get_device_list(&count));
    std::vector<Nic> nics;
    for (ibv_device* device :
         std::span(devices.get(), devices ? static_cast<std::size_t>(count) : 0)) {
        if (const auto context = owned<ibv_close_device>(ibv_open_device(device))) {
            nics.push_back({ibv_get_device_name(device), has_on_demand_paging(context.get()),
                            takes_dmabufs(context.get()), peer_memory_module_is_loaded()});
        }
    }
    return nics;
}

}  // namespace ucxvmm::registration
