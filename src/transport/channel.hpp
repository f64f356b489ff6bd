#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/immovable.hpp"
#include "exec/staging.hpp"
#include "transport/inbox.hpp"
#include "transport/protocol.hpp"

namespace ucxvmm::transport {

// Counts operations that UCX has not finished.
struct Flight {
    int pending = 0;
    Status status;
};

using FlightPtr = std::shared_ptr<Flight>;

struct Parcel;
using Parcels = std::vector<std::unique_ptr<Parcel>>;

// What must outlive one UCX operation.
struct Parcel {
    Parcels* home = nullptr;  // where it is kept for the next
    std::vector<FlightPtr> flights;
    Bytes bytes;
    ChunkHeader header{};
    exec::Hold hold;

    void carry(const FlightPtr& flight) {
        flights.push_back(flight);
        ++flight->pending;
    }
};

void check(ucs_status_t status, const char* call);

// A chunk that a peer holds ready. The peer's staging stays in use until the chunk is fetched or
// dropped, and that is all the flow control that the pipeline needs.
class Chunk : Immovable {
  public:
    Chunk(ucp_worker_h worker, const ChunkHeader& header, void* descriptor, std::int64_t size)
        : worker_(worker), header_(header), descriptor_(descriptor), size_(size) {}
    ~Chunk();

    // Without a registration, the memory is the host's.
    void fetch(std::byte* into, ucp_mem_h registration, const FlightPtr& flight);

    [[nodiscard]] const ChunkHeader& header() const { return header_; }
    [[nodiscard]] layout::Range range() const {
        return {header_.position, header_.position + size_};
    }

  private:
    ucp_worker_h worker_;
    ChunkHeader header_;
    void* descriptor_;
    std::int64_t size_;
};

// One lane's active messages. Each peer's messages come out in the order sent; chunks in any.
class Channel : Immovable {
  public:
    Channel(const ucxvmm_job& job, int lane, ucp_worker_h worker);

    // `write` is given a Writer for the body. If it throws, nothing is sent. Failure to deliver
    // shows in the flight.
    template <class Write>
    void send(PeerId to, Verb verb, std::uint64_t subject, const FlightPtr& flight, Write write) {
        draft_.clear();
        Writer out(draft_);
        try {
            write(out);
        } catch (...) {
            draft_ = Bytes();  // it may have taken the last of the memory
            throw;
        }
        fault_.keep_first(attempt([&] { post(to, {verb, subject, draft_.size()}, flight); }));
    }

    // Between these two, the messages for one peer gather into one of UCX's. Returns whether any
    // was sent.
    void cork() { corked_ = true; }
    bool uncork();

    void send_marker(PeerId to, std::uint64_t tag, const FlightPtr& flight);
    void send_chunk(PeerId to, std::uint64_t transfer, std::int64_t position,
                    const exec::Lease& lease, ucp_mem_h registration, const FlightPtr& flight);

    [[nodiscard]] PeerId self() const { return id_of({job_.rank, lane_}); }
    [[nodiscard]] bool has_arrivals() const {
        return !inbox_.empty() || !chunks_.empty() || !fault_.ok();
    }

    // Handles every message that has arrived, and returns the first failure.
    template <class Handle>
    Status take_messages(Handle handle) {
        inbox_.take(handle, fault_);
        return std::exchange(fault_, {});
    }

    std::unique_ptr<Chunk> take_chunk();

  private:
    struct Order {
        std::uint64_t sent = 0;
        std::unique_ptr<Parcel> unsent;
    };

    void post(PeerId to, const Header& header, const FlightPtr& flight);
    void post_fragments(PeerId to, const Header& header, const FlightPtr& flight);
    void flush(PeerId to);
    ucs_status_ptr_t send_eagerly(PeerId to, unsigned id, std::span<const std::byte> header,
                                  std::span<const std::byte> data,
                                  ucp_request_param_t& parameters) const;
    std::unique_ptr<Parcel> take_parcel();
    [[nodiscard]] ucp_ep_h endpoint(PeerId peer) const;
    void listen(unsigned id, ucp_am_recv_callback_t handler);

    static ucs_status_t on_message(void* argument, const void* header, std::size_t header_size,
                                   void* data, std::size_t size, const ucp_am_recv_param_t* param);
    static ucs_status_t on_fragment(void* argument, const void* header, std::size_t header_size,
                                    void* data, std::size_t size, const ucp_am_recv_param_t* param);
    static ucs_status_t on_chunk(void* argument, const void* header, std::size_t header_size,
                                 void* data, std::size_t size, const ucp_am_recv_param_t* param);

    const ucxvmm_job& job_;
    int lane_;
    ucp_worker_h worker_;
    std::unordered_map<PeerId, Order> orders_;
    Bytes draft_;
    bool corked_ = false;
    std::vector<PeerId> unflushed_;
    Parcels spare_;
    Inbox inbox_;
    std::deque<std::unique_ptr<Chunk>> chunks_;
    Status fault_;  // a message has been lost
};

}  // namespace ucxvmm::transport
