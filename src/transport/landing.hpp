#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <optional>
#include <span>

#include "transport/transfer.hpp"

namespace ucxvmm::transport {

// Takes a message from host memory into a buffer that UCX must not write by itself: one on a GPU,
// or one with gaps. UCX sees a generic datatype, whose "buffer" is this object. MPICH's own
// generic datatype will not do even on the host, as it fails when a fragment ends inside a number.
class Landing : public Transfer {
  public:
    Landing(Services& services, layout::Layout destination, ucxvmm_operation* operation);

    static ucp_datatype_t datatype();

    [[nodiscard]] const layout::Layout& destination() const { return destination_; }

    // UCX has delivered all that it will.
    void close(const Status& status, std::uint64_t tag, std::int64_t bytes);

    State advance() override;

  private:
    void accept(std::int64_t position, std::span<const std::byte> fragment);
    void flush();

    Services& services_;
    layout::Layout destination_;
    ucxvmm_operation* operation_;

    std::optional<bool> all_host_;
    Bytes gathered_;  // fragments are too small to be worth a job each
    std::int64_t gathered_from_ = 0;
    bool reached_gpu_ = false;
    copy::TicketPtr ticket_;
    Status status_;
    std::uint64_t tag_ = 0;
    std::int64_t bytes_ = 0;
};

}  // namespace ucxvmm::transport
