#include "link/chunk.hpp"

#include <utility>

namespace ucxvmm::link {
namespace {

void on_sent(void* handle, ucs_status_t status, void* request) {
    static_cast<Request*>(request)->outcome = status;
    ucp_request_free(handle);
}

void on_fetched(void* handle, ucs_status_t status, std::size_t /*size*/, void* request) {
    on_sent(handle, status, request);
}

// UCX takes the type of the memory from the registration.
template <class Start>
void follow(Request& request, ucp_mem_h registration, Start start) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
        (registration != nullptr ? UCP_OP_ATTR_FIELD_MEMH : UCP_OP_ATTR_FIELD_MEMORY_TYPE);
    parameters.user_data = &request;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    parameters.memh = registration;
    request.outcome = UCS_INPROGRESS;
    if (ucs_status_ptr_t handle = start(parameters); !UCS_PTR_IS_PTR(handle)) {
        request.outcome = UCS_PTR_STATUS(handle);
    }
}

}  // namespace

Status status_of(ucs_status_t status, const char* call) {
    if (status == UCS_OK) {
        return {};
    }
    return {Code::transport, text(call, " failed in UCX: ", ucs_status_string(status))};
}

void send_chunk(ucp_ep_h endpoint, const ChunkHeader& header, ChunkMemory from, std::int64_t size,
                Request& request) {
    request.header = header;
    follow(request, from.registration, [&](ucp_request_param_t& parameters) {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        parameters.flags = UCP_AM_SEND_FLAG_RNDV;
        parameters.cb.send = on_sent;
        return ucp_am_send_nbx(endpoint, kChunkId, &request.header, sizeof(header), from.data,
                               static_cast<std::size_t>(size), &parameters);
    });
}

Chunk::~Chunk() {
    if (descriptor_ != nullptr) {
        ucp_am_data_release(worker_, descriptor_);
    }
}

void Chunk::fetch(ChunkMemory into, Request& request) {
    follow(request, into.registration, [&](ucp_request_param_t& parameters) {
        parameters.cb.recv_am = on_fetched;
        return ucp_am_recv_data_nbx(worker_, std::exchange(descriptor_, nullptr), into.data,
                                    static_cast<std::size_t>(size_), &parameters);
    });
}

}  // namespace ucxvmm::link
