#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/immovable.hpp"
#include "copy/staging.hpp"
#include "transport/protocol.hpp"

namespace ucxvmm::transport {

// Counts operations that UCX has not finished.
struct Flight {
    int pending = 0;
    Status status;
};

using FlightPtr = std::shared_ptr<Flight>;

void check(ucs_status_t status, const char* call);

struct Message {
    Header header;
    Bytes bytes;

    [[nodiscard]] Reader body() const { return Reader(std::span(bytes).subspan(sizeof(Header))); }
};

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

    // `write` is given a Writer for the body. Failure to deliver shows in the flight.
    template <class Write>
    void send(PeerId to, Verb verb, std::uint64_t subject, const FlightPtr& flight, Write write) {
        constexpr std::size_t kUsualSize = 512;
        Bytes bytes;
        bytes.reserve(kUsualSize);
        bytes.resize(sizeof(Header));
        Writer out(bytes);
        write(out);
        post(to, verb, subject, std::move(bytes), flight);
    }

    void send_marker(PeerId to, std::uint64_t tag, const FlightPtr& flight);
    void send_chunk(PeerId to, std::uint64_t transfer, std::int64_t position,
                    const copy::Lease& lease, ucp_mem_h registration, const FlightPtr& flight);

    [[nodiscard]] PeerId self() const { return id_of({job_.rank, lane_}); }
    [[nodiscard]] bool has_arrivals() const {
        return !messages_.empty() || !chunks_.empty() || !fault_.ok();
    }
    std::optional<Message> take_message();
    std::unique_ptr<Chunk> take_chunk();

  private:
    struct Order {
        std::uint64_t sent = 0;
        std::uint64_t delivered = 0;
        std::map<std::uint64_t, Message> early;
    };

    void post(PeerId to, Verb verb, std::uint64_t subject, Bytes bytes, const FlightPtr& flight);
    [[nodiscard]] ucp_ep_h endpoint(PeerId peer) const;
    void listen(unsigned id, ucp_am_recv_callback_t handler);
    void accept(std::span<const std::byte> bytes);

    static ucs_status_t on_message(void* argument, const void* header, std::size_t header_size,
                                   void* data, std::size_t size, const ucp_am_recv_param_t* param);
    static ucs_status_t on_chunk(void* argument, const void* header, std::size_t header_size,
                                 void* data, std::size_t size, const ucp_am_recv_param_t* param);

    const ucxvmm_job& job_;
    int lane_;
    ucp_worker_h worker_;
    std::unordered_map<PeerId, Order> orders_;
    std::deque<Message> messages_;
    std::deque<std::unique_ptr<Chunk>> chunks_;
    Status fault_;  // from a handler, which cannot throw
};

}  // namespace ucxvmm::transport
