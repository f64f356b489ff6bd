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

constexpr std::int64_t kBytes = 1'200'000;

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

    // Of one message. Each is the index of the call that fails.
    struct Faults {
        int driver = -1;
        int registration = -1;
        bool every_registration = false;
    };

    // Blocks of these sizes, with gaps as long. Returns the routes of the two ends, or "failed".
    std::string send(std::int64_t from_block, std::int64_t to_block, Faults faults) {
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
        registrations.clear();
        exec::Copier copier;
        registration::Registrar registrar(kOdp, [&](const registration::Plan& plan) {
            if (faults.every_registration || std::ssize(registrations) == faults.registration) {
                registrations.emplace_back();
                throw Error(Code::transport, "refused");
            }
            auto handle =
                registration::ucx_mapper(context_.handle, registration::abilities())(plan);
            registrations.push_back(handle);
            return handle;
        });
        Lane lane(job, copier, registrar, 0, worker_);

        const auto shape = [&](std::int64_t block, const void* data) {
            std::vector<std::int64_t> offsets;
            for (std::int64_t i = 0; i < kBytes / block; ++i) {
                offsets.push_back(2 * i * block);
            }
            std::swap(offsets.front(), offsets.back());  // a table, which takes device memory
            return layout::repeat_at(offsets, layout::bytes_at(layout::address_of(data), block));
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
        memory::Buffer buffer = memory::classify(shape(from_block, from.data()), {0, kBytes});
        std::optional<kit::Failing> failing;
        if (faults.driver >= 0) {
            failing.emplace("*", faults.driver, 1);
        }
        lane.receive(0, 0, {{}, Target(shape(to_block, to.data()))}, operations.data());
        lane.send(0, 0, false, std::move(buffer), {}, &operations[1]);
        while (results.size() < 2) {
            lane.progress();
        }
        failing.reset();
        if (results == std::vector(2, UCXVMM_ERR_CUDA)) {
            return "failed";
        }
        EXPECT_EQ(results, std::vector(2, UCXVMM_OK));
        EXPECT_TRUE(kit::same_bytes(to.read(), expected));
        return text(counted.sent_messages > sent ? "in place" : "staged", " to ",
                    counted.received_messages > received ? "in place" : "staged");
    }

    [[nodiscard]] bool all_unregistered() const {
        return std::ranges::all_of(registrations, [](const auto& one) { return one.expired(); });
    }

    std::vector<registration::Handle::weak_type> registrations;

  private:
    UcxContext context_;
    ucp_worker_h worker_ = nullptr;
};

TEST_F(ZeroCopy, EachEndChoosesByItsOwnBlocks) {
    EXPECT_EQ(send(kBytes, kBytes, {}), "in place to in place");
    EXPECT_EQ(send(100'000, 600'000, {}), "in place to in place");
    EXPECT_EQ(send(600'000, 1000, {}), "in place to staged");
    EXPECT_EQ(send(1000, 600'000, {}), "staged to in place");
}

TEST_F(ZeroCopy, AFailedRegistrationFallsBackToPinnedMemory) {
    EXPECT_EQ(send(kBytes, kBytes, {.every_registration = true}), "staged to staged");
    EXPECT_EQ(send(kBytes, kBytes, {.registration = 0}), "staged to in place");
    EXPECT_TRUE(all_unregistered());
    EXPECT_EQ(send(kBytes, kBytes, {.registration = 1}), "in place to staged");
    EXPECT_TRUE(all_unregistered());
    EXPECT_EQ(registrations.size(), 2);
}

// Each message has a copier of its own, so everything that it made must be gone afterwards.
TEST_F(ZeroCopy, NoFailedDriverCallLeavesAnythingBehind) {
    NEEDS_SIMULATED_DRIVER("to fail its calls");
    const long objects = SIMULATED(cuSimObjects)();
    for (const std::int64_t block : {kBytes, std::int64_t{2000}}) {
        int call = 0;
        do {
            SCOPED_TRACE(text("blocks of ", block, ", call ", call));
            send(block, block, {.driver = call++});
            ASSERT_EQ(SIMULATED(cuSimObjects)(), objects) << SIMULATED(cuSimFirstFailure)();
            ASSERT_TRUE(all_unregistered());
        } while (*SIMULATED(cuSimFirstFailure)() != '\0');
        EXPECT_GT(call, 10);
    }
}

}  // namespace
}  // namespace ucxvmm::transport
