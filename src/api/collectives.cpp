// The entry points of netmod.h for collectives.
#include "api/boundary.hpp"
#include "api/runtime.hpp"
#include "coll/schedule.hpp"
#include "coll/short_allreduce.hpp"

using ucxvmm::api::guarded;
using ucxvmm::api::or_end;
using ucxvmm::api::Runtime;
namespace coll = ucxvmm::coll;

struct ucxvmm_schedule : coll::Schedule {
    using Schedule::Schedule;
};

bool ucxvmm_schedule_pays(ucxvmm_pattern pattern, int ranks, int64_t bytes) {
    return coll::pays(pattern, ranks, bytes);
}

ucxvmm_schedule* ucxvmm_schedule_make(const ucxvmm_collective* collective, bool persistent) {
    return or_end([&] {
        return new ucxvmm_schedule(Runtime::vci(collective->group->vci), *collective, persistent);
    });
}

void ucxvmm_schedule_start(ucxvmm_schedule* schedule, const ucxvmm_failure* failure) {
    or_end([&] { schedule->start(ucxvmm::mpi::status_of(failure)); });
}

bool ucxvmm_schedule_advance(ucxvmm_schedule* schedule, bool may_wait, ucxvmm_code* code) {
    if (!or_end([&] { return schedule->advance(may_wait); })) {
        return false;
    }
    *code = schedule->status().ok() ? UCXVMM_OK : ucxvmm::api::fail(schedule->status());
    return true;
}

void ucxvmm_schedule_free(ucxvmm_schedule* schedule) {
    delete schedule;
}

bool ucxvmm_allreduce_is_short(int ranks, int64_t bytes) {
    return coll::is_short(ranks, bytes);
}

ucxvmm_code ucxvmm_allreduce_short(const ucxvmm_collective* collective, bool decline,
                                   ucxvmm_outcome* outcome) {
    return guarded([&] {
        *outcome =
            coll::short_allreduce(Runtime::vci(collective->group->vci), *collective, decline);
    });
}
