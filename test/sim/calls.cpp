#include "test/sim/calls.hpp"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "test/sim/control.hpp"

namespace sim {
namespace {

struct Record {
    int skip = 0;
    int failures = 0;
};

struct Ledger {
    std::atomic<bool> initialised;
    std::mutex mutex;
    std::map<std::string, Record, std::less<>> records;
    std::string first_failure;

    Record& of(std::string_view name) {
        const auto found = records.find(name);
        return found != records.end() ? found->second : records[std::string(name)];
    }
};

}  // namespace

void mark_initialised() {
    forever<Ledger>().initialised = true;
}

void enter(std::string_view function) {
    static const char* const always = std::getenv("CUDA_SIM_FAIL");
    const std::string_view name = function.substr(0, function.find("_v"));
    auto& ledger = forever<Ledger>();
    require(ledger.initialised || name == "cuInit", CUDA_ERROR_NOT_INITIALIZED);
    const std::lock_guard lock(ledger.mutex);
    require(always == nullptr || name != always, CUDA_ERROR_UNKNOWN);
    for (Record* record : {&ledger.of(name), &ledger.of("*")}) {
        if (record->skip > 0) {
            --record->skip;
        } else if (record->failures > 0) {
            --record->failures;
            if (ledger.first_failure.empty()) {
                ledger.first_failure = name;
            }
            throw Failure{CUDA_ERROR_UNKNOWN};
        }
    }
}

}  // namespace sim

void cuSimFail(const char* call, int skip, int count) {
    auto& ledger = sim::forever<sim::Ledger>();
    const std::lock_guard lock(ledger.mutex);
    ledger.of(call).skip = skip;
    ledger.of(call).failures = count;
    if (count > 0) {
        ledger.first_failure.clear();
    }
}

const char* cuSimFirstFailure() {
    return sim::forever<sim::Ledger>().first_failure.c_str();
}

CUresult cuGetErrorName(CUresult error, const char** pStr) {
    static const std::map<CUresult, const char*> names = {
        {CUDA_SUCCESS, "CUDA_SUCCESS"},
        {CUDA_ERROR_ALREADY_MAPPED, "CUDA_ERROR_ALREADY_MAPPED"},
        {CUDA_ERROR_CONTEXT_IS_DESTROYED, "CUDA_ERROR_CONTEXT_IS_DESTROYED"},
        {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
        {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
        {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE"},
        {CUDA_ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE"},
        {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
        {CUDA_ERROR_MISALIGNED_ADDRESS, "CUDA_ERROR_MISALIGNED_ADDRESS"},
        {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND"},
        {CUDA_ERROR_NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED"},
        {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
        {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
        {CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"},
        {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"}};
    const auto found = names.find(error);
    *pStr = found != names.end() ? found->second : nullptr;
    return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
