// A VCI by itself: the messages that UCX matches, and the schedules of collectives.
#include "coll/schedule.hpp"
#include "layout/canonical.hpp"
#include "test/unit/loopback.hpp"

namespace ucxvmm::exchange {
namespace {

using kit::Kind;

ucxvmm_buffer all_of(const kit::Memory& memory) {
    return mpi::bytes_at(layout::address_of(memory.data()),
                         static_cast<std::int64_t>(memory.size()));
}

class OneVci : public Loopback {
  protected:
    void SetUp() override {
        Loopback::SetUp();
        node.emplace(*this, registration::Abilities{}, nullptr);
    }

    void TearDown() override {
        node.reset();
        Loopback::TearDown();
    }

    std::optional<Node> node;
};

TEST_F(OneVci, AShortSendDoesNotWaitForStagingThatOthersHold) {
    kit::Memory from(Kind::device, 1000);
    const kit::Memory to(Kind::host, from.size());
    from.write(kit::pattern(from.size(), 1));
    const Place place = node->vci.find(all_of(from));
    std::vector<exec::Lease> held;
    while (auto lease = node->copier.try_lease_eager(place.size(), *place.buffer)) {
        held.push_back(*std::move(lease));
    }
    Operation send;
    Operation receive;
    const ucxvmm_source anyone{};
    node->vci.receive(&anyone, node->vci.find(all_of(to)), &receive);
    node->vci.send({}, place, 0, &send);
    node->wait(send);
    node->wait(receive);
    EXPECT_TRUE(kit::same_bytes(to.read(), from.read()));
}

using MatchedByUcx = OneVci;

constexpr ucxvmm_source kSeven{7, ~std::uint64_t{0}, true};

TEST_F(MatchedByUcx, AnyMemoryGoesToAnyPostedOrProbed) {
    for (const std::size_t size : {100U, 1U << 20U}) {
        for (int way = 0; way < 8; ++way) {
            kit::Memory from((way & 1) != 0 ? Kind::device : Kind::host, size);
            const kit::Memory to((way & 2) != 0 ? Kind::device : Kind::host, size);
            from.write(kit::pattern(size, static_cast<std::uint64_t>(way)));
            Operation send;
            Operation receive;
            const bool probed = (way & 4) != 0;
            if (!probed) {
                node->vci.receive(&kSeven, node->vci.find(all_of(to)), &receive);
            }
            node->vci.send({{}, 7, endpoint}, node->vci.find(all_of(from)), 0, &send);
            if (ucxvmm_result found{}; probed) {
                while (!node->vci.probe(kSeven, &receive, found)) {
                    node->vci.progress();
                }
                EXPECT_EQ(found.bytes, size);
                node->vci.receive(nullptr, node->vci.find(all_of(to)), &receive);
            }
            node->wait(send);
            node->wait(receive);
            EXPECT_EQ(std::tuple(receive.result->code, receive.result->tag, receive.result->bytes),
                      std::tuple(UCXVMM_OK, 7, size));
            EXPECT_TRUE(kit::same_bytes(to.read(), from.read())) << way;
        }
    }
}

TEST_F(MatchedByUcx, AReceiveIsCancelledOrTruncated) {
    const kit::Memory from(Kind::host, 100);
    const kit::Memory to(Kind::device, 99);
    Operation cancelled;
    node->vci.receive(&kSeven, node->vci.find(all_of(to)), &cancelled);
    node->vci.cancel(&cancelled);
    node->wait(cancelled);
    EXPECT_TRUE(cancelled.result->cancelled);

    Operation send;
    Operation receive;
    node->vci.receive(&kSeven, node->vci.find(all_of(to)), &receive);
    node->vci.send({{}, 7, endpoint}, node->vci.find(all_of(from)), 0, &send);
    node->wait(send);
    node->wait(receive);
    EXPECT_EQ(receive.result->code, UCXVMM_ERR_TRUNCATED);
}

// A ring of one rank, which is its own neighbour on both sides.
class Schedules : public OneVci {
  protected:
    static constexpr std::int64_t kBlock = 20'000;

    struct Blocks : ucxvmm_blocks {
        explicit Blocks(const void* first)
            : ucxvmm_blocks{[](const ucxvmm_blocks* self, int index) {
                  return mpi::bytes_at(static_cast<const Blocks*>(self)->address + index * kBlock,
                                       kBlock);
              }},
              address(layout::address_of(first)) {}

        std::int64_t address;
    };

    std::unique_ptr<coll::Schedule> ring(const void* from, const void* to, bool grid) {
        const ucxvmm_group group{0, 1, 0,
                                 [](const ucxvmm_group*, int) { return ucxvmm_destination{}; },
                                 [](const ucxvmm_group*, int) {
                                     return ucxvmm_source{0, kExact, false};
                                 }};
        const Blocks input(from);
        const Blocks output(to);
        const std::array ranks{0, 0};
        return std::make_unique<coll::Schedule>(
            node->vci,
            ucxvmm_collective{.pattern = UCXVMM_NEIGHBOUR_ALLTOALL,
                              .group = &group,
                              .input = &input,
                              .output = &output,
                              .neighbours = {ranks.data(), 2, ranks.data(), 2, grid}},
            true);
    }

    static Code run(coll::Schedule& schedule, const Status& failure = {}) {
        schedule.start(failure);
        EXPECT_TRUE(schedule.advance(true));
        return schedule.status().code;
    }
};

TEST_F(Schedules, AGridCrossesItsTwoEdgesAndFollowsNewMemory) {
    for (const bool grid : {false, true}) {
        kit::Memory from(Kind::vmm, 2 * kBlock);
        kit::Memory to(Kind::vmm, 2 * kBlock);
        const auto schedule = ring(from.data(), to.data(), grid);
        for (const std::uint64_t seed : {1U, 2U}) {
            from.remap();
            to.remap();
            kit::Bytes expected = kit::pattern(from.size(), seed);
            from.write(expected);
            EXPECT_EQ(run(*schedule), Code::ok);
            std::rotate(expected.begin(), expected.begin() + (grid ? kBlock : 0), expected.end());
            EXPECT_TRUE(kit::same_bytes(to.read(), expected));
        }
    }
}

TEST_F(Schedules, ARunThatFailsEndsAndTheNextIsRight) {
    kit::Reservation from(kit::kGranule);
    const kit::Memory to(Kind::device, 2 * kBlock);
    const auto schedule = ring(from.data(), to.data(), false);
    EXPECT_EQ(run(*schedule), Code::buffer);
    from.map(0, kit::kGranule, Kind::vmm);
    const kit::Bytes bytes = kit::pattern(to.size(), 1);
    kit::copy(from.data(), bytes.data(), bytes.size());
    EXPECT_EQ(run(*schedule, {Code::cuda, "earlier"}), Code::cuda);
    EXPECT_FALSE(kit::same_bytes(to.read(), bytes));
    EXPECT_EQ(run(*schedule), Code::ok);
    EXPECT_TRUE(kit::same_bytes(to.read(), bytes));
}

TEST(OwnMemory, IsTheHeapAndTheStackAndNoGpus) {
    const memory::OwnMemory own;
    const auto covers = [&](const void* data) {
        return own.covers({layout::address_of(data), layout::address_of(data) + 1});
    };
    for (const Kind kind : {Kind::device, Kind::pool, Kind::managed, Kind::vmm, Kind::vmm_host}) {
        EXPECT_FALSE(covers(kit::Memory(kind, 1).data())) << kind;
    }
    EXPECT_TRUE(covers(environ[0]) || covers(environ));
}

}  // namespace
}  // namespace ucxvmm::exchange
