#include "transport/landing.hpp"

#include "base/trace.hpp"
#include "layout/host_copy.hpp"
#include "transport/route.hpp"

namespace ucxvmm::transport {
namespace {

// Stays in the CPU's cache until it is copied on to pinned memory.
constexpr std::size_t kGatherBytes = std::size_t{256} << 10;

}  // namespace

Landing::Landing(Services& services, Target destination, ucxvmm_operation* operation)
    : services_(services), target_(std::move(destination)), operation_(operation) {
    status_.keep_first(target_.failure);
}

ucp_datatype_t Landing::datatype() {
    static const ucp_datatype_t type = [] {
        ucp_generic_dt_ops_t operations{};
        operations.start_unpack = [](void* /*context*/, void* self, std::size_t /*count*/) {
            return self;
        };
        operations.packed_size = [](void* self) {
            return static_cast<std::size_t>(static_cast<Landing*>(self)->capacity());
        };
        operations.unpack = [](void* self, std::size_t position, const void* data,
                               std::size_t size) {
            auto& landing = *static_cast<Landing*>(self);
            if (landing.status_.ok() && size > 0) {
                landing.status_ = attempt([&] {
                    landing.accept(static_cast<std::int64_t>(position),
                                   {static_cast<const std::byte*>(data), size});
                });
            }
            return UCS_OK;
        };
        operations.finish = [](void* /*self*/) {};
        ucp_datatype_t created = 0;
        check(ucp_dt_create_generic(&operations, nullptr, &created), "ucp_dt_create_generic");
        return created;
    }();
    return type;
}

void Landing::accept(std::int64_t position, std::span<const std::byte> fragment) {
    if (target_.classified && !target_.buffer.touches_gpu()) {
        layout::unpack(fragment.data(), target_.buffer.layout,
                       {position, position + std::ssize(fragment)});
        return;
    }
    if (gathered_.size() >= kGatherBytes || position != gathered_from_ + std::ssize(gathered_)) {
        flush();
        gathered_from_ = position;
    }
    gathered_.insert(gathered_.end(), fragment.begin(), fragment.end());
}

void Landing::flush() {
    if (gathered_.empty()) {
        return;
    }
    const Trace trace("stock", "unpack");
    const layout::Range range{gathered_from_, gathered_from_ + std::ssize(gathered_)};
    if (!target_.classified) {
        target_.buffer = memory::classify(target_.buffer.layout, range);
    }
    const memory::Buffer& buffer = target_.buffer;
    reached_gpu_ = reached_gpu_ || buffer.touches_gpu();
    if (!ticket_) {
        const bool whole_and_short = range.size() == bytes_ && bytes_ <= kEagerBytes;
        ticket_ = std::make_shared<exec::Ticket>(whole_and_short ? Route::eager : Route::pipeline);
    }
    services_.copier.unpack(gathered_, buffer, range.begin, ticket_);
    if (gathered_.size() >= kGatherBytes) {
        services_.copier.launch();
    }
    gathered_.clear();
}

void Landing::close(const Status& status, std::uint64_t tag, std::int64_t bytes) {
    status_.keep_first(status);
    tag_ = tag;
    bytes_ = bytes;
    if (status_.ok()) {
        status_ = attempt([&] { flush(); });
    }
}

State Landing::advance() {
    if (ticket_) {
        if (!ticket_->done()) {
            return State::busy;
        }
        status_.keep_first(ticket_->status());
    }
    count_received(reached_gpu_ ? ticket_->route() : Route::stock, bytes_);
    services_.complete(operation_, status_, tag_, bytes_);
    return State::finished;
}

}  // namespace ucxvmm::transport
