// The entry points of netmod.h for plans, arithmetic and scratch memory.
#include <memory>

#include "api/boundary.hpp"
#include "api/buffers.hpp"
#include "api/runtime.hpp"
#include "base/log.hpp"
#include "coll/steps.hpp"
#include "layout/host_copy.hpp"

using ucxvmm::api::guarded;
using ucxvmm::api::Runtime;
namespace exec = ucxvmm::exec;
namespace kernel = ucxvmm::kernel;

bool ucxvmm_plan_pays(ucxvmm_pattern pattern, int ranks, int64_t bytes) {
    return ucxvmm::coll::pays(pattern, ranks, bytes);
}

ucxvmm_code ucxvmm_plan_make(const ucxvmm_collective* collective, ucxvmm_plan* plan) {
    return guarded([&] {
        auto* made = new ucxvmm::coll::Plan(ucxvmm::coll::plan(*collective));
        *plan = {made->steps.data(), made->steps.size(), made->scratch_bytes, made};
    });
}

void ucxvmm_plan_free(ucxvmm_plan* plan) {
    delete static_cast<ucxvmm::coll::Plan*>(plan->owner);
    *plan = {};
}

ucxvmm_code ucxvmm_reduce(ucxvmm_arithmetic how, const ucxvmm_buffer* to,
                          const ucxvmm_operands* operands, bool* done) {
    static_assert(static_cast<int>(kernel::Operator::bit_xor) == UCXVMM_BIT_XOR &&
                  static_cast<int>(kernel::Number::complex) == UCXVMM_COMPLEX);
    return guarded([&] {
        *done = Runtime::get().copier().reduce(
            {static_cast<kernel::Operator>(how.op), static_cast<kernel::Number>(how.number),
             static_cast<std::uint8_t>(how.size)},
            ucxvmm::api::classified(*to),
            {ucxvmm::layout::address_of(operands->first),
             ucxvmm::layout::address_of(operands->others), operands->spacing,
             static_cast<std::uint32_t>(operands->parts)});
    });
}

ucxvmm_code ucxvmm_scratch_take(const ucxvmm_buffer* near, int64_t bytes, ucxvmm_scratch* scratch) {
    return guarded([&] {
        exec::Lease lease;
        if (near != nullptr) {
            const ucxvmm::Status status = ucxvmm::attempt([&] {
                lease = Runtime::get().copier().scratch(bytes, ucxvmm::api::classified(*near));
            });
            if (!status.ok()) {
                ucxvmm::explain_once("keeping a temporary in host memory: " + status.cause);
            }
        }
        if (!lease.hold) {
            lease = exec::heap_lease(bytes);
        }
        *scratch = {lease.data, new exec::Hold(std::move(lease.hold))};
    });
}

void ucxvmm_scratch_release(ucxvmm_scratch* scratch) {
    delete static_cast<exec::Hold*>(scratch->owner);
    *scratch = {};
}
