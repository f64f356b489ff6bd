#include "link/channel.hpp"

namespace ucxvmm::link {
namespace {

// More than a halo exchange has peers.
constexpr std::size_t kMostSpareParcels = 64;
// UCX is then out of room for this peer, and later messages lose nothing by gathering.
constexpr int kMostUnsent = 4;

}  // namespace

Channel::Channel(const ucxvmm_job& job, int vci, ucp_worker_h worker, Listener& listener)
    : job_(job),
      self_(id_of({job.rank, vci})),
      worker_(worker),
      listener_(listener),
      parcels_(kMostSpareParcels) {
    listen(kControlId, on_parcel);
    listen(kChunkId, on_chunk);
}

Channel::~Channel() {
    while (Link* link = unflushed_.pop_front()) {
        parcels_.destroy(*link->open_);
    }
    while (Parcel* parcel = looped_.pop_front()) {
        parcels_.destroy(*parcel);
    }
}

void Channel::listen(unsigned id, ucp_am_recv_callback_t handler) {
    ucp_am_handler_param_t parameters{};
    parameters.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                            UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    parameters.id = id;
    parameters.flags = UCP_AM_FLAG_WHOLE_MSG;
    parameters.cb = handler;
    parameters.arg = this;
    status_of(ucp_worker_set_am_recv_handler(worker_, &parameters), "setting a handler")
        .throw_if_failed();
}

ucp_ep_h Channel::endpoint(Link& peer) const {
    if (peer.endpoint_ == nullptr) {
        peer.endpoint_ = job_.endpoint(peer_of(self_).vci, peer_of(peer.id_));
    }
    return peer.endpoint_;
}

// Returns the last part, which goes with the message's own verb.
std::span<const std::byte> Channel::write_parts(Link& to, std::span<const std::byte> body) {
    for (; body.size() > Parcel::kMostBody; body = body.subspan(Parcel::kMostBody)) {
        write(to, Verb::part, 0, body.first(Parcel::kMostBody));
    }
    return body;
}

Envelope Channel::next_envelope(const Link& to) const {
    Envelope envelope{kWireVersion, 0, self_};
    envelope.sequence = to.opened_ & (Envelope::kSequences - 1);
    return envelope;
}

Parcel& Channel::open_parcel(Link& to) {
    if (to.open_ != nullptr) {
        send_parcel(to);
    }
    Parcel& parcel = parcels_.make(*this, to);
    const Envelope envelope = next_envelope(to);
    std::memcpy(parcel.bytes.data(), &envelope, sizeof(envelope));
    parcel.number = ++to.opened_;
    unflushed_.push_back(to);
    return *(to.open_ = &parcel);
}

void Channel::send_parcel(Link& to) {
    Parcel& parcel = *std::exchange(to.open_, nullptr);
    to.unlink();
    if (to.id_ == self_) {  // UCX would deliver it within this call
        to.left_ = parcel.number;
        return looped_.push_back(parcel);
    }
    ucp_request_param_t parameters;  // NOLINT(*-member-init): UCX reads what the mask names
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                              UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_FLAGS;
    parameters.cb.send = on_sent;
    parameters.user_data = &parcel;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    ucs_status_ptr_t request = ucp_am_send_nbx(endpoint(to), kControlId, nullptr, 0,
                                               parcel.bytes.data(), parcel.size, &parameters);
    if (UCS_PTR_IS_PTR(request)) {
        to.unsent_.push_back(parcel);
        ++to.unsent_count_;
        ++unsent_;
    } else {
        retire(parcel, UCS_PTR_STATUS(request));
    }
}

bool Channel::try_send(Link& to, Verb verb, std::uint64_t subject,
                       std::span<const std::byte> body) {
    struct [[gnu::packed]] {
        Envelope envelope;
        Header header;
        std::array<std::byte, 64> body;
    } message;  // NOLINT(*-member-init)
    if (body.size() > message.body.size() || !to.has_left(to.mark()) || to.id_ == self_) {
        return false;
    }
    message.envelope = next_envelope(to);
    message.header = {verb, static_cast<std::uint16_t>(body.size()), subject};
    std::ranges::copy(body, message.body.begin());
    ucp_request_param_t parameters;  // NOLINT(*-member-init): UCX reads what the mask names
    parameters.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    if (ucp_am_send_nbx(endpoint(to), kControlId, nullptr, 0, &message,
                        sizeof(Envelope) + sizeof(Header) + body.size(), &parameters) != nullptr) {
        return false;
    }
    to.left_ = ++to.opened_;
    return true;
}

void Channel::retire(Parcel& parcel, ucs_status_t status) {
    Link& link = parcel.link;
    parcels_.destroy(parcel);
    const Parcel* oldest = link.unsent_.empty() ? link.open_ : link.unsent_.front();
    link.left_ = oldest != nullptr ? oldest->number - 1 : link.opened_;
    if (status != UCS_OK) {
        fail(status_of(status, "a control message"));
    }
}

void Channel::on_sent(void* request, ucs_status_t status, void* parcel) {
    Parcel& sent = *static_cast<Parcel*>(parcel);
    sent.unlink();
    --sent.link.unsent_count_;
    --sent.channel.unsent_;
    sent.channel.retire(sent, status);
    ucp_request_free(request);
}

void Channel::flush(Link& to) {
    if (to.open_ != nullptr && to.unsent_count_ < kMostUnsent) {
        send_parcel(to);
    }
}

void Channel::flush() {
    for (Link* link = unflushed_.front(); link != nullptr;) {
        flush(*std::exchange(link, unflushed_.after(*link)));
    }
}

void Channel::deliver(std::span<const std::byte> bytes) {
    Reader in(bytes);
    const auto envelope = in.get<Envelope>();
    Reader::require(envelope.version == kWireVersion && peer_of(envelope.from).rank < job_.size);
    Link& from = listener_.link_to(envelope.from);
    from.inbox_.accept(envelope.sequence, in.rest(),
                       [&](const Message& message) { listener_.on_message(from, message); });
}

void Channel::loop_back() {
    while (Parcel* parcel = looped_.pop_front()) {
        fault_.keep_first(attempt([&] { deliver({parcel->bytes.data(), parcel->size}); }));
        parcels_.destroy(*parcel);
    }
}

ucs_status_t Channel::on_parcel(void* argument, const void* /*header*/, std::size_t /*header_size*/,
                                void* data, std::size_t size, const ucp_am_recv_param_t* param) {
    auto& channel = *static_cast<Channel*>(argument);
    try {
        Reader::require((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0);
        if (channel.fault_.ok()) {
            channel.deliver({static_cast<const std::byte*>(data), size});
        }
    } catch (...) {
        channel.fault_.keep_first(current_failure());
    }
    return UCS_OK;
}

ucs_status_t Channel::on_chunk(void* argument, const void* header, std::size_t header_size,
                               void* data, std::size_t size, const ucp_am_recv_param_t* param) {
    auto& channel = *static_cast<Channel*>(argument);
    const Status status = attempt([&] {
        Reader::require((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
        const ChunkHeader parsed =
            read_chunk_header(Reader({static_cast<const std::byte*>(header), header_size}));
        Reader::require(parsed.from < id_of({channel.job_.size, 0}));
        channel.chunks_.push_back(std::make_unique<Chunk>(channel.worker_, parsed, data, size));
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

}  // namespace ucxvmm::link
