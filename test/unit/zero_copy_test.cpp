// The zero-copy route, by a VCI that sends to itself as if to another node. It is told that the
// NIC has ODP. The memory is managed, which UCX can reach without one.
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "test/unit/loopback.hpp"

namespace ucxvmm::exchange {
namespace {

constexpr std::int64_t kBytes = 1'200'000;

class ZeroCopy : public Loopback {
  protected:
    // Of one message. Each is the index of the call that fails.
    struct Faults {
        int driver = -1;
        int registration = -1;
        bool every_registration = false;
    };

    // Blocks of these sizes, with gaps as long. Returns the routes of the two ends, or "failed".
    std::string send(std::int64_t from_block, std::int64_t to_block, Faults faults) {
        constexpr registration::Abilities kOdp{false, true, false, true};
        registrations.clear();
        Node node(*this, kOdp, [&](const registration::Plan& plan) {
            if (faults.every_registration || std::ssize(registrations) == faults.registration) {
                registrations.emplace_back();
                throw Error(Code::transport, "refused");
            }
            auto handle = registration::ucx_mapper(context.handle,
                                                   registration::abilities(context.handle))(plan);
            registrations.push_back(handle);
            return handle;
        });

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
        Operation receive;
        Operation send;
        const Ref<Buffer> buffer = Buffer::classify(shape(from_block, from.data()));
        std::optional<kit::Failing> failing;
        if (faults.driver >= 0) {
            failing.emplace("*", faults.driver, 1);
        }
        const ucxvmm_source anyone{};
        node.vci.receive(&anyone, {{}, Buffer::classify(shape(to_block, to.data()))}, &receive);
        node.vci.send({}, {{}, buffer}, 0, &send);
        node.wait(receive);
        node.wait(send);
        const std::vector results{receive.result->code, send.result->code};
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
}  // namespace ucxvmm::exchange
