#include "transport/channel.hpp"

#include <algorithm>

namespace ucxvmm::transport {
namespace {

// The stock netmod uses 0 and 1.
constexpr unsigned kMessageId = 2;
constexpr unsigned kChunkId = 3;
constexpr unsigned kFragmentId = 4;

// UCX sends this much in one piece.
constexpr std::size_t kFullParcel = 4096;

// More than a halo exchange has in flight.
constexpr std::size_t kMostSpareParcels = 512;

void land(std::unique_ptr<Parcel> landed, ucs_status_t status) {
    Parcel& parcel = *landed;
    for (const FlightPtr& flight : parcel.flights) {
        if (status != UCS_OK) {
            flight->status.keep_first(attempt([&] { check(status, "a transfer"); }));
        }
        --flight->pending;
    }
    parcel.flights.clear();
    parcel.bytes.clear();
    parcel.hold.reset();
    if (parcel.home != nullptr && parcel.home->size() < kMostSpareParcels &&
        parcel.bytes.capacity() <= kMostKeptBytes) {
        parcel.home->push_back(std::move(landed));
    }
}

void on_sent(void* request, ucs_status_t status, void* parcel) {
    land(std::unique_ptr<Parcel>(static_cast<Parcel*>(parcel)), status);
    ucp_request_free(request);
}

void on_fetched(void* request, ucs_status_t status, std::size_t /*size*/, void* parcel) {
    on_sent(request, status, parcel);
}

// Calls start(parcel, parameters), and sees the operation through to the parcel's flights.
template <class Start>
void dispatch(std::unique_ptr<Parcel> contents, Start start) {
    Parcel* parcel = contents.release();
    ucp_request_param_t parameters{};
    parameters.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.cb.send = on_sent;
    parameters.user_data = parcel;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    ucs_status_ptr_t request = start(*parcel, parameters);
    if (!UCS_PTR_IS_PTR(request)) {
        land(std::unique_ptr<Parcel>(parcel), UCS_PTR_STATUS(request));
    }
}

// UCX takes the type of the memory from the registration.
void use(ucp_mem_h registration, ucp_request_param_t& parameters) {
    if (registration != nullptr) {
        parameters.op_attr_mask ^= UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH;
        parameters.memh = registration;
    }
}

}  // namespace

void check(ucs_status_t status, const char* call) {
    if (status != UCS_OK) {
        throw Error(Code::transport, call, " failed in UCX: ", ucs_status_string(status));
    }
}

Chunk::~Chunk() {
    if (descriptor_ != nullptr) {
        ucp_am_data_release(worker_, descriptor_);
    }
}

void Chunk::fetch(std::byte* into, ucp_mem_h registration, const FlightPtr& flight) {
    auto contents = std::make_unique<Parcel>();
    contents->carry(flight);
    dispatch(std::move(contents), [&](Parcel& /*parcel*/, ucp_request_param_t& parameters) {
        parameters.cb.recv_am = on_fetched;
        use(registration, parameters);
        return ucp_am_recv_data_nbx(worker_, std::exchange(descriptor_, nullptr), into,
                                    static_cast<std::size_t>(size_), &parameters);
    });
}

Channel::Channel(const ucxvmm_job& job, int lane, ucp_worker_h worker)
    : job_(job), lane_(lane), worker_(worker), inbox_(job.size) {
    spare_.reserve(kMostSpareParcels);  // so that a callback need not allocate
    listen(kMessageId, on_message);
    listen(kChunkId, on_chunk);
    listen(kFragmentId, on_fragment);
}

void Channel::listen(unsigned id, ucp_am_recv_callback_t handler) {
    ucp_am_handler_param_t parameters{};
    parameters.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                            UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    parameters.id = id;
    parameters.flags = UCP_AM_FLAG_WHOLE_MSG;
    parameters.cb = handler;
    parameters.arg = this;
    check(ucp_worker_set_am_recv_handler(worker_, &parameters), "ucp_worker_set_am_recv_handler");
}

ucp_ep_h Channel::endpoint(PeerId peer) const {
    return job_.endpoint(lane_, peer_of(peer));
}

std::unique_ptr<Parcel> Channel::take_parcel() {
    if (spare_.empty()) {
        return std::make_unique<Parcel>(Parcel{&spare_});
    }
    std::unique_ptr<Parcel> parcel = std::move(spare_.back());
    spare_.pop_back();
    return parcel;
}

void Channel::post(PeerId to, const Header& header, const FlightPtr& flight) {
    if (header.size > kFragmentBytes) {
        return post_fragments(to, header, flight);
    }
    Order& order = orders_[to];
    if (!order.unsent) {
        order.unsent = take_parcel();
        Writer(order.unsent->bytes).put(Envelope{kWireVersion, self(), order.sent++});
        if (corked_) {
            unflushed_.push_back(to);
        }
    }
    Writer out(order.unsent->bytes);
    out.put(header);
    out.put_raw(draft_);
    order.unsent->carry(flight);
    if (!corked_ || order.unsent->bytes.size() >= kFullParcel) {
        flush(to);
    }
}

// They share the draft, so that nothing large is allocated once the message has its place.
void Channel::post_fragments(PeerId to, const Header& header, const FlightPtr& flight) {
    flush(to);
    const Envelope envelope{kWireVersion, self(), orders_[to].sent++};
    const auto body = std::make_shared<const Bytes>(std::exchange(draft_, {}));
    for (std::size_t offset = 0; offset < body->size(); offset += kFragmentBytes) {
        auto contents = take_parcel();
        Writer(contents->bytes).put(FragmentHeader{envelope, header, offset});
        contents->hold = body;
        contents->carry(flight);
        const auto fragment =
            std::span(*body).subspan(offset, std::min(kFragmentBytes, body->size() - offset));
        dispatch(std::move(contents), [&](Parcel& parcel, ucp_request_param_t& parameters) {
            return send_eagerly(to, kFragmentId, parcel.bytes, fragment, parameters);
        });
    }
}

ucs_status_ptr_t Channel::send_eagerly(PeerId to, unsigned id, std::span<const std::byte> header,
                                       std::span<const std::byte> data,
                                       ucp_request_param_t& parameters) const {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    return ucp_am_send_nbx(endpoint(to), id, header.data(), header.size(), data.data(), data.size(),
                           &parameters);
}

void Channel::flush(PeerId to) {
    if (auto unsent = std::move(orders_[to].unsent)) {
        dispatch(std::move(unsent), [&](Parcel& parcel, ucp_request_param_t& parameters) {
            return send_eagerly(to, kMessageId, {}, parcel.bytes, parameters);
        });
    }
}

bool Channel::uncork() {
    corked_ = false;
    const bool any = !unflushed_.empty();
    for (const PeerId to : unflushed_) {
        flush(to);
    }
    unflushed_.clear();
    return any;
}

void Channel::send_marker(PeerId to, std::uint64_t tag, const FlightPtr& flight) {
    auto contents = take_parcel();
    contents->carry(flight);
    dispatch(std::move(contents), [&](Parcel& /*parcel*/, ucp_request_param_t& parameters) {
        return ucp_tag_send_nbx(endpoint(to), nullptr, 0, tag | job_.marker, &parameters);
    });
}

void Channel::send_chunk(PeerId to, std::uint64_t transfer, std::int64_t position,
                         const exec::Lease& lease, ucp_mem_h registration,
                         const FlightPtr& flight) {
    auto contents = take_parcel();
    contents->header = {self(), transfer, position};
    contents->hold = lease.hold;
    contents->carry(flight);
    dispatch(std::move(contents), [&](Parcel& parcel, ucp_request_param_t& parameters) {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        parameters.flags = UCP_AM_SEND_FLAG_RNDV;
        use(registration, parameters);
        return ucp_am_send_nbx(endpoint(to), kChunkId, &parcel.header, sizeof(parcel.header),
                               lease.data, static_cast<std::size_t>(lease.size), &parameters);
    });
}

ucs_status_t Channel::on_fragment(void* argument, const void* header, std::size_t header_size,
                                  void* data, std::size_t size, const ucp_am_recv_param_t* param) {
    auto& channel = *static_cast<Channel*>(argument);
    channel.fault_.keep_first(attempt([&] {
        Reader::require((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0);
        channel.inbox_.accept_fragment(
            read_fragment_header(Reader({static_cast<const std::byte*>(header), header_size}),
                                 size),
            {static_cast<const std::byte*>(data), size});
    }));
    return UCS_OK;
}

ucs_status_t Channel::on_message(void* argument, const void* /*header*/,
                                 std::size_t /*header_size*/, void* data, std::size_t size,
                                 const ucp_am_recv_param_t* param) {
    auto& channel = *static_cast<Channel*>(argument);
    channel.fault_.keep_first(attempt([&] {
        Reader::require((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0);
        channel.inbox_.accept({static_cast<const std::byte*>(data), size});
    }));
    return UCS_OK;
}

ucs_status_t Channel::on_chunk(void* argument, const void* header, std::size_t header_size,
                               void* data, std::size_t size, const ucp_am_recv_param_t* param) {
    auto& channel = *static_cast<Channel*>(argument);
    const Status status = attempt([&] {
        Reader::require((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
        const ChunkHeader parsed =
            read_chunk_header(Reader({static_cast<const std::byte*>(header), header_size}));
        auto& slot = channel.chunks_.emplace_back();
        slot = std::make_unique<Chunk>(channel.worker_, parsed, data, size);
    });
    channel.fault_.keep_first(status);
    return status.ok() ? UCS_INPROGRESS : UCS_OK;
}

std::unique_ptr<Chunk> Channel::take_chunk() {
    if (chunks_.empty()) {
        return nullptr;
    }
    std::unique_ptr<Chunk> chunk = std::move(chunks_.front());
    chunks_.pop_front();
    return chunk;
}

}  // namespace ucxvmm::transport
