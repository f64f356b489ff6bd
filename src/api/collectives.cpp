// The entry points of netmod.h for plans, arithmetic and scratch memory.
#include <memory>

#include "api/boundary.hpp"
#include "api/buffers.hpp"
#include "api/runtime.hpp"
#include "base/log.hpp"
#include "collective/plan.hpp"
#include "layout/host_copy.hpp"

using ucxvmm::api::guarded;
using ucxvmm::api::Runtime;
namespace copy = ucxvmm::copy;

bool ucxvmm_plan_pays(ucxvmm_pattern pattern, int ranks, int64_t bytes) {
    return ucxvmm::collective::pays(pattern, ranks, bytes);
}

ucxvmm_code ucxvmm_plan_make(const ucxvmm_collective* collective, ucxvmm_plan* plan) {
    return guarded([&] {
        auto* made = new ucxvmm::collective::Plan(ucxvmm::collective::plan(*collective));
        *plan = {made->steps.data(), made->steps.size(), made->scratch_bytes, made};
    });
}

void ucxvmm_plan_free(ucxvmm_plan* plan) {
    delete static_cast<ucxvmm::collective::Plan*>(plan->owner);
    *plan = {};
}

ucxvmm_code ucxvmm_fold(ucxvmm_arithmetic how, const ucxvmm_buffer* to,
                        const ucxvmm_operands* operands, bool* done) {
    static_assert(static_cast<int>(copy::Operator::bit_xor) == UCXVMM_BIT_XOR &&
                  static_cast<int>(copy::Number::complex) == UCXVMM_COMPLEX);
    return guarded([&] {
        *done = Runtime::get().copier().fold(
            {static_cast<copy::Operator>(how.op), static_cast<copy::Number>(how.number),
             static_cast<std::uint8_t>(how.size)},
            ucxvmm::api::surveyed(*to),
            {ucxvmm::layout::address_of(operands->first),
             ucxvmm::layout::address_of(operands->others), operands->spacing,
             static_cast<std::uint32_t>(operands->parts)});
    });
}

ucxvmm_code ucxvmm_scratch_take(const ucxvmm_buffer* near, int64_t bytes, ucxvmm_scratch* scratch) {
    return guarded([&] {
        copy::Lease lease;
        if (near != nullptr) {
            const ucxvmm::Status status = ucxvmm::attempt([&] {
                lease = Runtime::get().copier().scratch(bytes, ucxvmm::api::surveyed(*near));
            });
            if (!status.ok()) {
                ucxvmm::explain_once("keeping a temporary in host memory: " + status.cause);
            }
        }
        if (!lease.hold) {
            lease = copy::heap_lease(bytes);
        }
        *scratch = {lease.data, new copy::Hold(std::move(lease.hold))};
    });
}

void ucxvmm_scratch_release(ucxvmm_scratch* scratch) {
    delete static_cast<copy::Hold*>(scratch->owner);
    *scratch = {};
}
