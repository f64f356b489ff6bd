// The least of a profiler: named in NVTX_INJECTION64_PATH, it prints how often each range was
// entered and the median time in it.
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

struct Tally {
    Tally() = default;
    Tally(const Tally&) = delete;
    Tally& operator=(const Tally&) = delete;

    ~Tally() {
        for (auto& [name, times] : microseconds) {
            std::sort(times.begin(), times.end());
            (void)std::fprintf(stderr, "range '%s' count=%zu median_us=%.2f\n", name.c_str(),
                               times.size(), times[times.size() / 2]);
        }
    }

    std::mutex mutex;
    std::map<std::string, std::vector<double>> microseconds;
};

Tally tally;
thread_local std::vector<std::pair<std::string, Clock::time_point>> entered;

nvtxDomainHandle_t create(const char* /*name*/) {
    return reinterpret_cast<nvtxDomainHandle_t>(&tally);
}

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* event) {
    entered
        .emplace_back(event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : "",
                      Clock::time_point{})
        .second = Clock::now();
    return 0;
}

int pop(nvtxDomainHandle_t /*domain*/) {
    const std::chrono::duration<double, std::micro> time = Clock::now() - entered.back().second;
    const std::lock_guard lock(tally.mutex);
    tally.microseconds[entered.back().first].push_back(time.count());
    entered.pop_back();
    return 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NVTX looks for this name
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports) {
    const auto* callbacks =
        static_cast<const NvtxExportTableCallbacks*>(exports(NVTX_ETID_CALLBACKS));
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create);
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
    *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
    return 1;
}
