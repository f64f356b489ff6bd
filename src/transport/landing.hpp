#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <span>

#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// Takes a message from host memory into a buffer that UCX must not write by itself: one on a GPU,
// or one with gaps. UCX sees a generic datatype, whose "buffer" is this object. MPICH's own
// generic datatype will not do even on the host, as it fails when a fragment ends inside a number.
class Landing : public Transfer {
  public:
    Landing(Services& services, Target destination, ucxvmm_operation* operation);

    static ucp_datatype_t datatype();

    [[nodiscard]] std::int64_t capacity() const { return target_.buffer.layout.size(); }
    // For when the message turns out to be a marker.
    Target take_target() { return std::move(target_); }

    // UCX has delivered all that it will.
    void close(const Status& status, std::uint64_t tag, std::int64_t bytes);

    State advance() override;

  private:
    void accept(std::int64_t position, std::span<const std::byte> fragment);
    void flush();

    Services& services_;
    Target target_;
    ucxvmm_operation* operation_;

    Bytes gathered_;  // fragments are too small to be worth a job each
    std::int64_t gathered_from_ = 0;
    bool reached_gpu_ = false;
    exec::TicketPtr ticket_;
    Status status_;
    std::uint64_t tag_ = 0;
    std::int64_t bytes_ = 0;
};

}  // namespace ucxvmm::transport
