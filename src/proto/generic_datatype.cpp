#include "proto/generic_datatype.hpp"

#include "base/trace.hpp"
#include "layout/host_copy.hpp"
#include "proto/worker.hpp"

namespace ucxvmm::proto {
namespace {

// Stays in the CPU's cache until it is copied on to pinned memory.
constexpr std::size_t kGatherBytes = std::size_t{256} << 10;

// Fragments are too small to be worth a job each.
struct Gathered : Extension {
    std::int64_t position = 0;
    Bytes bytes;

    [[nodiscard]] Range range() const { return {position, position + std::ssize(bytes)}; }
};

void unpack(Receive& receive, Gathered& gathered) {
    if (gathered.bytes.empty()) {
        return;
    }
    const Trace trace("stock", "unpack");
    Ref<Buffer> buffer = receive.place.buffer;
    if (!buffer->classified) {
        buffer = Buffer::classify(buffer->layout, gathered.range());
        buffer->failure.throw_if_failed();
    }
    if (!receive.ticket) {
        const bool whole_and_short = receive.step == Step::arrived &&
                                     std::ssize(gathered.bytes) == receive.bytes &&
                                     receive.bytes <= link::kEagerBytes;
        const Route route = whole_and_short ? Route::eager : Route::pipeline;
        exec::renew(receive.ticket, route);
        receive.route = buffer->touches_gpu() ? route : Route::stock;
    }
    receive.worker.copier.unpack(gathered.bytes, *buffer, gathered.position, receive.ticket);
    if (gathered.bytes.size() >= kGatherBytes) {
        receive.worker.copier.launch();
    }
    gathered.bytes.clear();
}

void accept(Receive& receive, std::int64_t position, std::span<const std::byte> fragment) {
    if (const Buffer& buffer = *receive.place.buffer; buffer.classified && !buffer.touches_gpu()) {
        return layout::unpack(fragment.data(), buffer.layout,
                              {position, position + std::ssize(fragment)});
    }
    if (!receive.extension) {
        receive.extension = std::make_unique<Gathered>();
    }
    auto& gathered = static_cast<Gathered&>(*receive.extension);
    if (gathered.bytes.size() >= kGatherBytes || position != gathered.range().end) {
        unpack(receive, gathered);
        gathered.position = position;
    }
    if_memory_allows("a message", [&] { Writer(gathered.bytes).put_raw(fragment); });
}

const layout::Layout& layout_of(void* transfer) {
    return static_cast<Transfer*>(transfer)->place.buffer->layout;
}

}  // namespace

ucp_datatype_t generic_datatype() {
    static const ucp_datatype_t type = [] {
        ucp_generic_dt_ops_t operations{};
        operations.start_pack = [](void* /*context*/, const void* transfer, std::size_t /*count*/) {
            return const_cast<void*>(transfer);
        };
        operations.start_unpack = [](void* /*context*/, void* transfer, std::size_t /*count*/) {
            return transfer;
        };
        operations.packed_size = [](void* transfer) {
            return static_cast<std::size_t>(layout_of(transfer).size());
        };
        operations.pack = [](void* transfer, std::size_t position, void* data, std::size_t room) {
            const auto begin = static_cast<std::int64_t>(position);
            const auto size =
                std::min(room, static_cast<std::size_t>(layout_of(transfer).size() - begin));
            layout::pack(layout_of(transfer), {begin, begin + static_cast<std::int64_t>(size)},
                         static_cast<std::byte*>(data));
            return size;
        };
        operations.unpack = [](void* transfer, std::size_t position, const void* data,
                               std::size_t size) {
            auto& receive = static_cast<Receive&>(*static_cast<Transfer*>(transfer));
            if (receive.status.ok() && size > 0) {
                receive.status = attempt([&] {
                    accept(receive, static_cast<std::int64_t>(position),
                           {static_cast<const std::byte*>(data), size});
                });
            }
            return UCS_OK;
        };
        operations.finish = [](void* /*transfer*/) {};
        ucp_datatype_t created = 0;
        link::status_of(ucp_dt_create_generic(&operations, nullptr, &created), "making a datatype")
            .throw_if_failed();
        return created;
    }();
    return type;
}

bool finish_unpacking(Receive& receive) {
    if (const auto gathered = std::move(receive.extension); gathered && receive.status.ok()) {
        receive.status = attempt([&] { unpack(receive, static_cast<Gathered&>(*gathered)); });
    }
    if (receive.ticket && receive.ticket->done()) {
        receive.status.keep_first(std::exchange(receive.ticket, nullptr)->status());
    }
    return !receive.ticket;
}

}  // namespace ucxvmm::proto
