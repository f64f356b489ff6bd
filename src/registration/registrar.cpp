#include "registration/registrar.hpp"

#include <ucm/api/ucm.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "cuda/context.hpp"
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "memory/classify.hpp"

namespace ucxvmm::registration {
namespace {

// Half of the smallest window that a GPU has on the bus.
constexpr std::int64_t kLeastBudget = std::int64_t{128} << 20;

// A range that failed is tried again after this many requests, and after each doubling.
constexpr std::uint64_t kFirstRetry = 8;

// UCX has a cache of its own, which hears of freed GPU memory only through hooks. Before 1.18 none
// is on cuMemUnmap, and all may be off. It would answer with the old pages, merge tiles, and keep
// what we evict. Handles that are in use stay valid.
void drop_from_ucx_cache(const Plan& plan) {
    if (plan.type != Type::host) {
        ucm_vm_munmap(layout::pointer_to(plan.range.begin),
                      static_cast<std::size_t>(plan.range.size()));
    }
}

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
        drop_from_ucx_cache(plan);
        ucp_mem_h handle = nullptr;
        if (const ucs_status_t status = ucp_mem_map(context, &parameters, &handle);
            status != UCS_OK) {
            throw Error(Code::transport, "ucp_mem_map failed: ", ucs_status_string(status));
        }
        return Handle(handle, [context, plan](ucp_mem_h mapped) {
            drop_from_ucx_cache(plan);
            ucp_mem_unmap(context, mapped);
        });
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
               memory::id_at(mapping.addresses.begin) == mapping.id;
    });
}

std::int64_t Registrar::bytes() const {
    std::int64_t sum = 0;
    for (const auto& [begin, entry] : entries_) {
        sum += entry.handle ? entry.range.size() : 0;
    }
    return sum;
}

// False if all are in use.
bool Registrar::evict_one() {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) {
        return std::pair(entry.second.handle.use_count() > 1, entry.second.last_use);
    });
    if (oldest == entries_.end() || oldest->second.handle.use_count() > 1) {
        return false;
    }
    entries_.erase(oldest);
    return true;
}

Registrar::Entry& Registrar::add(Range request, std::uint64_t refusals) {
    const Plan plan = make_plan(request, mappings_under(request), abilities_);
    Entry entry{.range = plan.range, .mappings = mappings_under(plan.range), .refusals = refusals};
    for (auto old = entries_.lower_bound(plan.range.begin);
         old != entries_.end() && old->first < plan.range.end;) {
        const bool stays = old->first > request.begin && old->second.current(old->second.range);
        old = stays ? std::next(old) : entries_.erase(old);
    }
    while ((entries_.size() >= capacity_ || bytes() + plan.range.size() > budget_) && evict_one()) {
    }
    const auto map = [&] { entry.handle = carry_out(plan, mapper_); };
    entry.failure = attempt(map);
    if (!entry.failure.ok()) {
        // Nobody tells the size of the window on the bus. If room is what was missing, we keep to
        // half of what fitted, and leave the rest to the GPU's other users.
        const std::int64_t fitted = bytes();
        std::erase_if(entries_, [](const auto& one) { return one.second.handle.use_count() == 1; });
        if (bytes() < fitted && (entry.failure = attempt(map)).ok()) {
            budget_ = std::max(fitted / 2, kLeastBudget);
        }
    }
    return entries_[plan.range.begin] = std::move(entry);
}

Handle Registrar::cover(Range request) {
    const std::lock_guard lock(mutex_);
    const auto next = entries_.upper_bound(request.begin);
    Entry* entry = next == entries_.begin() ? nullptr : &std::prev(next)->second;
    if (entry == nullptr || !entry->range.covers(request) || !entry->current(request)) {
        entry = &add(request, 0);
    } else if (!entry->handle && ++entry->refusals >= kFirstRetry &&
               std::has_single_bit(entry->refusals)) {
        entry = &add(request, entry->refusals);
    }
    entry->last_use = ++clock_;
    entry->failure.throw_if_failed();
    return entry->handle;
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
