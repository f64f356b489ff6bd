#include "registration/registrar.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "cuda/context.hpp"
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "memory/classify.hpp"

namespace ucxvmm::registration {
namespace {

// UCX exports a dmabuf only if a context is current. If the memory's own cannot be had, the
// thread's may yet do.
Handle carry_out(const Plan& plan, const Mapper& mapper) {
    std::optional<cuda::PrimaryContext> primary;
    std::optional<cuda::Current> current;
    if (plan.type != Type::host) {
        attempt([&] {
            current.emplace(plan.context != nullptr ? plan.context
                                                    : primary.emplace(plan.device).handle());
        });
    }
    return mapper(plan);
}

}  // namespace

Mapper ucx_mapper(ucp_context_h context, const Abilities& abilities) {
    return [context, knows_cuda = abilities.ucx_knows_cuda](const Plan& plan) {
        ucp_mem_map_params_t parameters{};
        parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        parameters.address = layout::pointer_to(plan.range.begin);
        parameters.length = static_cast<std::size_t>(plan.range.size());
        parameters.flags = plan.on_demand ? UCP_MEM_MAP_NONBLOCK : 0;
        // The CPU can reach managed memory, so a UCX without CUDA may take it for the host's.
        parameters.memory_type = UCS_MEMORY_TYPE_HOST;
        if (knows_cuda && plan.type != Type::host) {
            parameters.memory_type =
                plan.type == Type::managed ? UCS_MEMORY_TYPE_CUDA_MANAGED : UCS_MEMORY_TYPE_CUDA;
        }
        ucp_mem_h handle = nullptr;
        if (const ucs_status_t status = ucp_mem_map(context, &parameters, &handle);
            status != UCS_OK) {
            throw Error(Code::transport, "ucp_mem_map failed: ", ucs_status_string(status));
        }
        return Handle(handle, [context](ucp_mem_h mapped) { ucp_mem_unmap(context, mapped); });
    };
}

std::vector<memory::Mapping> mappings_under(Range request) {
    if (request.empty()) {
        throw Error(Code::argument, "there are no bytes to register");
    }
    const memory::Buffer buffer =
        memory::classify(layout::bytes_at(request.begin, request.size()), {0, request.size()});
    std::vector<memory::Mapping> mappings = buffer.mappings();
    if (buffer.on_host) {
        mappings.emplace(mappings.begin());
    }
    return mappings;
}

Handle register_once(Range request, const Abilities& abilities, const Mapper& mapper) {
    return carry_out(make_plan(request, mappings_under(request), abilities), mapper);
}

bool Registrar::Entry::current(Range part) const {
    return std::all_of(mappings.begin(), mappings.end(), [&](const memory::Mapping& mapping) {
        return layout::intersection(mapping.addresses, part).empty() ||
               memory::mapping_at(mapping.addresses.begin).id == mapping.id;
    });
}

// The entries that the new one overlaps merge into it. The plan is then made anew from the memory
// itself, so what may not be pinned stays so.
Registrar::Entries::iterator Registrar::add(Range request) {
    Range range = make_plan(request, mappings_under(request), abilities_).range;
    const Range own = range;
    for (auto entry = entries_.upper_bound(own.begin);
         entry != entries_.end() && entry->second.range.begin < own.end;
         entry = entries_.erase(entry)) {
        if (entry->second.current(entry->second.range)) {
            range = layout::hull(range, entry->second.range);
        }
    }
    eviction_.make_room(entries_, [](const Entry& entry) { return entry.handle.use_count() > 1; });
    Entry entry{range, mappings_under(range)};
    Plan plan = make_plan(range, entry.mappings, abilities_);
    plan.range = range;
    entry.failure = attempt([&] { entry.handle = carry_out(plan, mapper_); });
    return entries_.emplace(range.end, std::move(entry)).first;
}

Handle Registrar::cover(Range request) {
    const std::lock_guard lock(mutex_);
    auto entry = entries_.upper_bound(request.begin);
    if (entry == entries_.end() || !entry->second.range.covers(request) ||
        !entry->second.current(request)) {
        entry = add(request);
    }
    entry->second.last_use = ++clock_;
    entry->second.failure.throw_if_failed();
    return entry->second.handle;
}

void Registrar::check() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_,
                  [](const auto& entry) { return !entry.second.current(entry.second.range); });
}

void Registrar::clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
}

std::size_t Registrar::size() {
    const std::lock_guard lock(mutex_);
    return entries_.size();
}

}  // namespace ucxvmm::registration
