// The zero-copy route, by a lane that sends to itself as if to another node. It is told that the
// NIC has ODP. The memory is managed, which UCX can reach without one.
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "registration/ucx_options.hpp"
#include "test/support/checks.hpp"
#include "test/unit/ucx_context.hpp"
#include "transport/lane.hpp"

namespace ucxvmm::transport {
namespace {

ucp_ep_h loop = nullptr;
std::vector<ucxvmm_code> results;

class ZeroCopy : public testing::Test {
  protected:
    void SetUp() override {
        ucp_worker_params_t worker_parameters{};
        ASSERT_EQ(ucp_worker_create(context_.handle, &worker_parameters, &worker_), UCS_OK);
        ucp_address_t* address = nullptr;
        std::size_t size = 0;
        ASSERT_EQ(ucp_worker_get_address(worker_, &address, &size), UCS_OK);
        ucp_ep_params_t parameters{};
        parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        parameters.address = address;
        ASSERT_EQ(ucp_ep_create(worker_, &parameters, &loop), UCS_OK);
        ucp_worker_release_address(worker_, address);
    }

    void TearDown() override { ucp_worker_destroy(worker_); }

    // Blocks of these sizes, with gaps as long. Returns the routes of the two ends.
    std::string send(std::int64_t from_block, std::int64_t to_block, bool registering_works) {
        constexpr std::int64_t kBytes = 3'000'000;
        constexpr registration::Abilities kOdp{false, true, false, true};
        const ucxvmm_job job{0,
                             1,
                             context_.handle,
                             1U << 31U,
                             true,
                             nullptr,
                             [](int, ucxvmm_peer) { return loop; },
                             [](ucxvmm_operation*, const ucxvmm_result* result) {
                                 results.push_back(result->code);
                             }};
        copy::Copier copier;
        registration::Registrar registrar(kOdp, [&](const registration::Plan& plan) {
            if (!registering_works) {
                throw Error(Code::transport, "refused");
            }
            return registration::ucx_mapper(context_.handle, registration::abilities())(plan);
        });
        Lane lane(job, copier, registrar, 0, worker_);

        const auto shape = [&](std::int64_t block, const void* data) {
            return layout::repeat(kBytes / block, 2 * block,
                                  layout::bytes_at(layout::address_of(data), block));
        };
        kit::Memory from(kit::Kind::managed, 2 * kBytes);
        kit::Memory to(kit::Kind::managed, 2 * kBytes);
        const kit::Bytes source = kit::pattern(from.size(), 1);
        kit::Bytes expected = kit::pattern(to.size(), 2);
        from.write(source);
        to.write(expected);
        Bytes stream(kBytes);
        layout::pack(shape(from_block, source.data()), {0, kBytes}, stream.data());
        layout::unpack(stream.data(), shape(to_block, expected.data()), {0, kBytes});

        const RouteCounters& counted = counters(Route::zero_copy);
        const std::uint64_t sent = counted.sent_messages;
        const std::uint64_t received = counted.received_messages;
        std::array<ucxvmm_operation, 2> operations{};
        results.clear();
        lane.receive(0, 0, {{}, Target(shape(to_block, to.data()))}, operations.data());
        lane.send(0, 0, false, memory::survey(shape(from_block, from.data()), {0, kBytes}), {},
                  &operations[1]);
        while (results.size() < 2) {
            lane.progress();
        }
        EXPECT_EQ(results, std::vector(2, UCXVMM_OK));
        EXPECT_TRUE(kit::same_bytes(to.read(), expected));
        return text(counted.sent_messages > sent ? "in place" : "staged", " to ",
                    counted.received_messages > received ? "in place" : "staged");
    }

  private:
    UcxContext context_;
    ucp_worker_h worker_ = nullptr;
};

TEST_F(ZeroCopy, EachEndChoosesByItsOwnBlocks) {
    EXPECT_EQ(send(3'000'000, 3'000'000, true), "in place to in place");
    EXPECT_EQ(send(100'000, 600'000, true), "in place to in place");
    EXPECT_EQ(send(1'500'000, 1000, true), "in place to staged");
    EXPECT_EQ(send(1000, 1'500'000, true), "staged to in place");
}

TEST_F(ZeroCopy, AFailedRegistrationFallsBackToPinnedMemory) {
    EXPECT_EQ(send(3'000'000, 3'000'000, false), "staged to staged");
}

}  // namespace
}  // namespace ucxvmm::transport
