#include "base/trace.hpp"

#include <nvtx3/nvToolsExt.h>

#include <string>

namespace ucxvmm {
namespace {

// Null unless a profiler is attached.
nvtxDomainHandle_t domain() {
    static auto* const created = nvtxDomainCreateA("ucxvmm");
    return created;
}

}  // namespace

bool Trace::profiled() {
    return domain() != nullptr;
}

void Trace::push(std::string_view subject, std::string_view step) {
    const std::string name = std::string(subject).append(": ").append(step);
    nvtxEventAttributes_t event{};
    event.version = NVTX_VERSION;
    event.size = sizeof(event);
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = name.c_str();
    nvtxDomainRangePushEx(domain(), &event);
}

void Trace::pop() {
    nvtxDomainRangePop(domain());
}

}  // namespace ucxvmm
