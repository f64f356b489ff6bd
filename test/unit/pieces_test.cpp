// Long messages between nodes, when UCX fails or the GPU is slow. A VCI sends to itself.
#include <dlfcn.h>

#include <chrono>

#include "test/unit/loopback.hpp"

namespace {

// How many chunks UCX takes before it refuses how many.
struct Refusals {
    int skip = 0;
    int count = 0;

    bool now() { return skip-- <= 0 && count-- > 0; }
};

Refusals sends;
Refusals fetches;
Refusals tagged_sends;

template <auto Function>
auto real(const char* name) {
    return reinterpret_cast<decltype(Function)>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// The library finds these before UCX's.
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                 const void* buffer, size_t count,
                                 const ucp_request_param_t* param) {
    return id == ucxvmm::link::kChunkId && sends.now()
               ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
               : real<ucp_am_send_nbx>(__func__)(ep, id, header, header_length, buffer, count,
                                                 param);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer,
                                      size_t count, const ucp_request_param_t* param) {
    return fetches.now()
               ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
               : real<ucp_am_recv_data_nbx>(__func__)(worker, data_desc, buffer, count, param);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
    return tagged_sends.now() ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
                              : real<ucp_tag_send_nbx>(__func__)(ep, buffer, count, tag, param);
}

namespace ucxvmm::exchange {
namespace {

using kit::Kind;

class Pieces : public Loopback {
  protected:
    static constexpr int kChunks = 24;
    static constexpr std::int64_t kBytes = kChunks * exec::kChunkBytes;

    // Managed memory is sent in place, and device memory is staged. Returns the codes of the send
    // and the receive, or -1 for one that hangs.
    std::pair<int, int> send(Kind from_kind, Kind to_kind) {
        registration::Abilities odp;
        odp.ucx_keeps_to_handles = odp.on_demand = true;
        Node node(*this, odp, registration::ucx_mapper(context.handle, {}));
        kit::Memory from(from_kind, kBytes);
        const kit::Memory to(to_kind, kBytes);
        from.write(kit::pattern(kBytes, 1));
        const auto all_of = [&](const kit::Memory& memory) {
            return node.vci.find(mpi::bytes_at(layout::address_of(memory.data()), kBytes));
        };
        Operation send;
        Operation receive;
        const ucxvmm_source anyone{};
        node.vci.receive(&anyone, all_of(to), &receive);
        node.vci.send({}, all_of(from), 0, &send);
        const auto deadline = proto::Clock::now() + std::chrono::seconds(20);
        while (!(send.result && receive.result) && proto::Clock::now() < deadline) {
            if (const Status fault = attempt([&] { node.vci.progress(); }); !fault.ok()) {
                end_process(fault.cause.c_str());  // as the glue does
            }
        }
        if (receive.result && receive.result->code == UCXVMM_OK) {
            EXPECT_TRUE(kit::same_bytes(to.read(), from.read()));
        }
        pinned_at_the_end = kit::simulated() ? SIMULATED(cuSimRegisteredBytes)() : 0;
        return {send.result ? send.result->code : -1, receive.result ? receive.result->code : -1};
    }

    void TearDown() override {
        sends = fetches = tagged_sends = {};
        Loopback::TearDown();
    }

    static constexpr std::pair<int, int> kArrived{UCXVMM_OK, UCXVMM_OK};
    std::int64_t pinned_at_the_end = 0;
};

TEST_F(Pieces, AChunkThatUcxRefusesFailsBothEnds) {
    for (const int chunk : {0, 1, kChunks / 2, kChunks - 1}) {
        sends = {chunk, 1};
        const std::pair<int, int> failed{UCXVMM_ERR_TRANSPORT, UCXVMM_ERR_TRANSPORT};
        ASSERT_EQ(send(Kind::device, Kind::device), failed) << "chunk " << chunk;
    }
}

TEST_F(Pieces, GpuMemoryThatUcxRefusesIsStaged) {
    for (const int chunk : {0, kChunks - 1}) {
        sends = {chunk, 1};
        ASSERT_EQ(send(Kind::managed, Kind::device), kArrived) << "chunk " << chunk;
        EXPECT_LE(sends.count, 0);
    }
}

TEST_F(Pieces, AFailureThatThePeerCannotBeToldOfEndsTheJob) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    tagged_sends = {0, 1};
    EXPECT_DEATH(send(Kind::host, Kind::host), "a tagged message failed in UCX");
    fetches = {kChunks - 1, 1};
    EXPECT_DEATH(send(Kind::device, Kind::device), "a transfer failed in UCX");
}

TEST_F(Pieces, ASlowGpuDoesNotMakeTheReceiverPinMore) {
    NEEDS_SIMULATED_DRIVER("to delay its kernels");
    const long before = SIMULATED(cuSimRegisteredBytes)();
    const kit::SlowGpu slow;
    EXPECT_EQ(send(Kind::managed, Kind::device), kArrived);
    EXPECT_LT(pinned_at_the_end - before, 9 * exec::kChunkBytes);
}

}  // namespace
}  // namespace ucxvmm::exchange
