// The entry points of netmod.h for memory, messages and windows.
#include "ucxvmm/netmod.h"

#include <algorithm>
#include <array>

#include "api/boundary.hpp"
#include "api/buffers.hpp"
#include "api/runtime.hpp"
#include "api/types.hpp"
#include "cuda/driver.hpp"
#include "layout/host_copy.hpp"
#include "peer/own_handles.hpp"

using ucxvmm::Code;
using ucxvmm::Error;
using ucxvmm::api::classified;
using ucxvmm::api::guarded;
using ucxvmm::api::Runtime;
using ucxvmm::transport::Lane;
using ucxvmm::transport::Target;

namespace {

Target target_of(const ucxvmm_buffer& buffer) {
    ucxvmm::memory::Buffer found;
    return ucxvmm::attempt([&] { found = classified(buffer); }).ok()
               ? Target(std::move(found))
               : Target(ucxvmm::api::layout_of(buffer));
}

// Where the driver will not say, the answer is yes: the library's calls take all memory.
template <class Ask>
bool perhaps(Ask ask) {
    try {
        return ask();
    } catch (const Error& error) {
        if (error.code() != Code::cuda) {
            throw;
        }
        return true;
    }
}

ucxvmm::Status status_of(const ucxvmm_failure& failure) {
    return {static_cast<Code>(failure.code), failure.cause};
}

Lane::Destination destination_of(const ucxvmm_buffer& buffer) {
    if (buffer.failure != nullptr) {
        return {{}, Target(buffer.count * buffer.element.size, status_of(*buffer.failure))};
    }
    const auto bytes = ucxvmm::api::adjacent_bytes(buffer);
    if (bytes && !(Runtime::get().job().gpu_enabled &&
                   perhaps([&] { return !ucxvmm::memory::is_plain_host(*bytes); }))) {
        return {*bytes, {}};
    }
    return {{}, target_of(buffer)};
}

// Of adjacent bytes only the part matters, and as a buffer of its own it can be remembered.
ucxvmm::memory::Buffer classified_part(const ucxvmm_buffer& buffer, int64_t& position,
                                       int64_t bytes) {
    const auto all = ucxvmm::api::adjacent_bytes(buffer);
    if (all && position >= 0 && position + bytes <= all->size()) {
        return classified({ucxvmm::layout::pointer_to(all->begin + std::exchange(position, 0)),
                           bytes,
                           {.size = 1, .extent = 1}});
    }
    return classified(buffer, {position, position + bytes});
}

ucxvmm::transport::Access access_of(const ucxvmm_access& access) {
    return {access.window, access.displacement,
            ucxvmm::api::layout_of({nullptr, access.count, access.element})};
}

}  // namespace

bool ucxvmm_driver_present() {
    return ucxvmm::cuda::driver().present;
}

bool ucxvmm_gpu_present() {
    return ucxvmm::cuda::device_count() > 0;
}

bool ucxvmm_gpu_in_use() {
    return ucxvmm::cuda::in_use();
}

ucxvmm_code ucxvmm_touches_gpu(const ucxvmm_buffer* buffer, int64_t position, int64_t bytes,
                               bool* answer) {
    return guarded([&] {
        *answer = perhaps([&] {
            return ucxvmm::api::touches_gpu(*buffer, {position, position + bytes});
        });
    });
}

ucxvmm_code ucxvmm_cpu_reaches(const ucxvmm_buffer* buffer, bool* answer) {
    namespace memory = ucxvmm::memory;
    return guarded([&] {
        *answer = std::ranges::all_of(classified(*buffer).segments, [](const memory::Segment& one) {
            return one.mapping.kind == memory::Kind::managed ||
                   (one.mapping.kind == memory::Kind::vmm_host &&
                    memory::cpu_can_read(one.mapping.addresses.begin));
        });
    });
}

ucxvmm_code ucxvmm_copy(const ucxvmm_buffer* from, int64_t from_position, const ucxvmm_buffer* to,
                        int64_t to_position, int64_t bytes) {
    return guarded([&] {
        const auto source = classified_part(*from, from_position, bytes);
        const auto target = classified_part(*to, to_position, bytes);
        Runtime::get().copier().copy(source, from_position, target, to_position, bytes);
        count_sent(ucxvmm::Route::local, bytes);
    });
}

ucxvmm_code ucxvmm_start(int revision, const ucxvmm_job* job) {
    return guarded([&] {
        if (revision != UCXVMM_NETMOD_REVISION) {
            throw Error(
                Code::internal,
                "this MPICH was grafted from another release of ucxvmm; run ucxvmm-graft on "
                "its sources again and rebuild it");
        }
        Runtime::start(*job);
    });
}

int ucxvmm_wire_version() {
    return ucxvmm::transport::kWireVersion;
}

ucxvmm_code ucxvmm_quiesce() {
    return guarded([] { Runtime::get().quiesce(); });
}

void ucxvmm_stop() {
    guarded(Runtime::stop);
}

ucxvmm_code ucxvmm_send(int lane, ucxvmm_peer peer, uint64_t tag, bool synchronous,
                        const ucxvmm_buffer* buffer, ucxvmm_operation* operation) {
    return guarded([&] {
        const ucxvmm_failure* failure = buffer->failure;
        Runtime::get().lane(lane).send(
            ucxvmm::transport::id_of(peer), tag, synchronous,
            failure != nullptr ? ucxvmm::transport::nowhere(buffer->count * buffer->element.size)
                               : classified(*buffer),
            failure != nullptr ? status_of(*failure) : ucxvmm::Status(), operation);
    });
}

void ucxvmm_count_stock_send(int64_t bytes) {
    count_sent(ucxvmm::Route::stock, bytes);
}

bool ucxvmm_holds_ipc_handle(const ucxvmm_buffer* buffer) {
    namespace peer = ucxvmm::peer;
    const int64_t bytes = buffer->count * buffer->element.size;
    bool found = false;
    if (peer::may_hold_own_handle(bytes)) {
        guarded([&] {
            std::array<std::byte, peer::kMostSearchedBytes> packed;  // NOLINT(*-member-init)
            const auto adjacent = ucxvmm::api::adjacent_bytes(*buffer);
            if (!adjacent) {
                ucxvmm::layout::pack(ucxvmm::api::layout_of(*buffer), {0, bytes}, packed.data());
            }
            found = peer::holds_own_handle(
                {adjacent ? ucxvmm::layout::pointer_to(adjacent->begin) : packed.data(),
                 static_cast<std::size_t>(bytes)});
        });
    }
    return found;
}

void ucxvmm_revoke_freed(int lane) {
    guarded([&] { Runtime::get().lane(lane).revoke_freed(); });
}

ucxvmm_code ucxvmm_receive(int lane, uint64_t tag, uint64_t mask, const ucxvmm_buffer* buffer,
                           ucxvmm_operation* operation) {
    return guarded(
        [&] { Runtime::get().lane(lane).receive(tag, mask, destination_of(*buffer), operation); });
}

ucxvmm_code ucxvmm_receive_bytes(int lane, uint64_t tag, uint64_t mask, void* address,
                                 int64_t bytes, ucxvmm_operation* operation) {
    return guarded([&] {
        const int64_t first = ucxvmm::layout::address_of(address);
        Runtime::get().lane(lane).receive_bytes(tag, mask, {first, first + bytes}, operation);
    });
}

bool ucxvmm_probe(int lane, uint64_t tag, uint64_t mask, ucxvmm_operation* claim,
                  ucxvmm_result* found) {
    bool any = false;
    guarded([&] { any = Runtime::get().lane(lane).probe(tag, mask, claim, *found); });
    return any;
}

ucxvmm_code ucxvmm_receive_claimed(const ucxvmm_buffer* buffer, ucxvmm_operation* claim) {
    return guarded([&] { Lane::receive_claimed(destination_of(*buffer), claim); });
}

void ucxvmm_cancel(ucxvmm_operation* operation) {
    Lane::cancel(operation);
}

ucxvmm_code ucxvmm_put(int lane, ucxvmm_peer peer, const ucxvmm_buffer* from,
                       const ucxvmm_access* to, ucxvmm_operation* operation) {
    return guarded([&] {
        Runtime::get().lane(lane).put(ucxvmm::transport::id_of(peer), classified(*from),
                                      access_of(*to), operation);
    });
}

ucxvmm_code ucxvmm_get(int lane, ucxvmm_peer peer, const ucxvmm_buffer* to,
                       const ucxvmm_access* from, ucxvmm_operation* operation) {
    return guarded([&] {
        Runtime::get().lane(lane).get(ucxvmm::transport::id_of(peer), access_of(*from),
                                      target_of(*to), operation);
    });
}

ucxvmm_code ucxvmm_progress(int lane) {
    return guarded([&] {
        if (Lane* found = Runtime::get().find_lane(lane)) {
            found->progress();
        }
    });
}

bool ucxvmm_counting() {
    return ucxvmm::settings().stats;
}

ucxvmm_code ucxvmm_route_counters(const char* route, ucxvmm_counters* counters) {
    return guarded([&] {
        const auto& names = ucxvmm::kRouteNames;
        const auto* name = std::find(names.begin(), names.end(), route);
        if (name == names.end()) {
            throw Error(Code::argument, "there is no route named ", route);
        }
        const auto& found = ucxvmm::counters(static_cast<ucxvmm::Route>(name - names.begin()));
        *counters = {found.sent_messages, found.sent_bytes, found.received_messages,
                     found.received_bytes, found.launches};
    });
}
