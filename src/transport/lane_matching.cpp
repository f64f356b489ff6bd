// Receives and probes. UCX does all the matching, with the marker bit masked out.
#include <new>

#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "transport/lane.hpp"

namespace ucxvmm::transport {

// Lives in the MPI request, from the receive or matched probe until UCX calls back.
struct Lane::Posting {
    Lane* lane = nullptr;
    void* request = nullptr;  // null once matched: UCX may then have reused it
    ucp_tag_message_h message = nullptr;
    Landing* landing = nullptr;  // owned; null for adjacent host bytes
    layout::Range host_bytes;
    Key offer{};  // claimed by a matched probe; transfers are numbered from 1

    static Posting& create(ucxvmm_operation* operation, Lane* lane) {
        static_assert(sizeof(Posting) <= sizeof(*operation));
        auto* posting = new (operation) Posting;
        posting->lane = lane;
        return *posting;
    }

    static Posting& of(ucxvmm_operation* operation) {
        return *std::launder(reinterpret_cast<Posting*>(operation));
    }
};

Landing* Lane::landing_for(Destination& destination, ucxvmm_operation* operation) {
    return destination.target ? new Landing(services_, *std::move(destination.target), operation)
                              : nullptr;
}

// Takes over the landing, if there is one.
template <class Post>
void Lane::post(layout::Range host_bytes, Landing* landing, ucxvmm_operation* operation,
                Post post_to_ucx) {
    Posting& posting = Posting::of(operation);
    ucp_request_param_t parameters;  // NOLINT(*-member-init): UCX reads what the mask names
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                              UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    parameters.cb.recv = on_receive;
    parameters.user_data = operation;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    posting.host_bytes = host_bytes;
    void* buffer = layout::pointer_to(host_bytes.begin);
    auto count = static_cast<std::size_t>(host_bytes.size());
    if (landing != nullptr) {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        parameters.datatype = Landing::datatype();
        buffer = posting.landing = landing;
        count = 1;
    }
    // The callback may run inside the call. The MPI request outlives that: our caller holds it.
    posting.request = operation;
    ucs_status_ptr_t request = post_to_ucx(buffer, count, &parameters);
    if (UCS_PTR_IS_ERR(request)) {
        delete std::exchange(posting.landing, nullptr);
        check(UCS_PTR_STATUS(request), "posting a receive");
    }
    if (posting.request != nullptr) {
        posting.request = request;
    }
}

auto Lane::by_tag(std::uint64_t tag, std::uint64_t mask) {
    return [this, tag, mask](void* buffer, std::size_t count, const ucp_request_param_t* how) {
        return ucp_tag_recv_nbx(worker_, buffer, count, tag, mask, how);
    };
}

void Lane::receive(std::uint64_t tag, std::uint64_t mask, Destination&& destination,
                   ucxvmm_operation* operation) {
    Posting::create(operation, this);
    post(destination.host_bytes, landing_for(destination, operation), operation, by_tag(tag, mask));
}

void Lane::receive_bytes(std::uint64_t tag, std::uint64_t mask, layout::Range host_bytes,
                         ucxvmm_operation* operation) {
    Posting::create(operation, this);
    post(host_bytes, nullptr, operation, by_tag(tag, mask));
}

void Lane::receive_claimed(Destination&& destination, ucxvmm_operation* claim) {
    const Posting& posting = Posting::of(claim);
    posting.lane->post(destination.host_bytes, posting.lane->landing_for(destination, claim), claim,
                       [&](void* buffer, std::size_t count, const ucp_request_param_t* parameters) {
                           return ucp_tag_msg_recv_nbx(posting.lane->worker_, buffer, count,
                                                       posting.message, parameters);
                       });
}

bool Lane::probe(std::uint64_t tag, std::uint64_t mask, ucxvmm_operation* claim,
                 ucxvmm_result& found) {
    const std::uint64_t marker = services_.job.marker;
    ucp_tag_recv_info_t info{};
    if (ucp_tag_probe_nb(worker_, tag, mask, 0, &info) == nullptr) {
        return false;
    }
    found = {UCXVMM_OK, "", false, info.sender_tag & ~marker,
             static_cast<std::int64_t>(info.length)};
    const bool marked = (info.sender_tag & marker) != 0;
    if (marked) {
        const Key* offer = pairing_.next_offer(found.tag);
        if (offer == nullptr) {  // its size is not known yet
            return false;
        }
        found.bytes = incoming_.at(*offer).offer().bytes;
    }
    if (claim != nullptr) {
        Posting& posting = Posting::create(claim, this);
        posting.message = ucp_tag_probe_nb(worker_, tag, mask, 1, &info);
        if (marked) {
            posting.offer = *pairing_.take_offer(found.tag);
        }
    }
    return true;
}

void Lane::cancel(ucxvmm_operation* operation) {
    if (const Posting& posting = Posting::of(operation); posting.request != nullptr) {
        ucp_request_cancel(posting.lane->worker_, posting.request);
    }
}

// Host bytes that UCX has delivered whole. Returns false for everything else.
inline bool Lane::matched_plainly(ucxvmm_operation* operation,
                                  const ucp_tag_recv_info_t& info) const {
    Posting& posting = Posting::of(operation);
    if (posting.landing != nullptr || (info.sender_tag & services_.job.marker) != 0 || counting_) {
        return false;
    }
    posting.request = nullptr;
    const ucxvmm_result result{UCXVMM_OK, "", false, info.sender_tag,
                               static_cast<std::int64_t>(info.length)};
    services_.job.complete(operation, &result);
    return true;
}

void Lane::on_receive(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info,
                      void* operation) {
    auto* ours = static_cast<ucxvmm_operation*>(operation);
    Lane& lane = *Posting::of(ours).lane;
    if (status != UCS_OK || !lane.matched_plainly(ours, *info)) {
        lane.fault_.keep_first(attempt([&] { lane.matched(ours, status, *info); }));
    }
    ucp_request_free(request);
}

void Lane::matched(ucxvmm_operation* operation, ucs_status_t status,
                   const ucp_tag_recv_info_t& info) {
    Posting& posting = Posting::of(operation);
    posting.request = nullptr;
    std::unique_ptr<Landing> landing(std::exchange(posting.landing, nullptr));
    if (status == UCS_ERR_CANCELED) {
        const ucxvmm_result result{UCXVMM_OK, "", true, 0, 0};
        return services_.job.complete(operation, &result);
    }
    const std::uint64_t tag = info.sender_tag & ~services_.job.marker;
    if (status == UCS_OK && tag != info.sender_tag) {
        Receive receive{operation, landing ? landing->take_target()
                                           : Target(layout::bytes_at(posting.host_bytes.begin,
                                                                     posting.host_bytes.size()))};
        if (const auto key = posting.offer.second != 0 ? posting.offer : pairing_.take_offer(tag)) {
            pair(*key, std::move(receive));
        } else {
            pairing_.keep_receive(tag, std::move(receive));
        }
        return;
    }

    Status outcome;
    if (status == UCS_ERR_MESSAGE_TRUNCATED) {
        outcome = truncation(landing ? landing->capacity() : posting.host_bytes.size());
    } else if (status != UCS_OK) {
        outcome = attempt([&] { check(status, "a receive"); });
    }
    const std::int64_t bytes = outcome.ok() ? static_cast<std::int64_t>(info.length) : 0;
    if (!landing) {
        count_received(Route::stock, bytes);
        return services_.complete(operation, outcome, tag, bytes);
    }
    landing->close(outcome, tag, bytes);
    if (landing->advance() == State::busy) {
        busy_.emplace_back(std::move(landing));
    }
}

void Lane::pair(Key key, Receive receive) {
    wake_incoming(key).match(receive.operation, std::move(receive.target));
}

}  // namespace ucxvmm::transport
