// What a peer sends is checked before any of it is used as an address.
#include "transport/protocol.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "layout/canonical.hpp"
#include "transport/inbox.hpp"

namespace ucxvmm::transport {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

Code code_of(const Offer& offer) {
    Bytes bytes;
    Writer out(bytes);
    layout::Encoder encoder;
    write_source(offer, encoder, out);
    Reader in(bytes);
    layout::Decoder decoder;
    Offer copy = offer;
    return attempt([&] { read_source(in, decoder, copy); }).code;
}

template <class Value, class Read>
Code code_of(const Value& value, Read read) {
    Reader in(std::as_bytes(std::span(&value, 1)));
    return attempt([&] { read(in); }).code;
}

TEST(Protocol, ASegmentOutOfBoundsIsRefused) {
    const SharedSegment good{{1, {4096, 8192}, {4096, 16384}, {}, {}}, {0, 100}};
    Offer offer{0, 100, 0, Route::direct, false, false, layout::bytes_at(4096, 100), {good}};
    EXPECT_EQ(code_of(offer), Code::ok);
    const std::vector<std::function<void(SharedSegment&)>> changes = {
        [](auto& one) { one.stream.begin = -1; },
        [](auto& one) { one.stream.end = 101; },
        [](auto& one) { one.stream.begin = 100; },
        [](auto& one) { one.stream.begin = 1; },
        [](auto& one) { one.shared.addresses.end = 4195; },
        [](auto& one) { one.shared.addresses.begin = 1; },
        [](auto& one) { one.shared.addresses.end = 0; },
        [](auto& one) { one.shared.reservation.begin = -kMost; },
        [](auto& one) { one.shared.reservation.end = 0; },
        [](auto& one) {
            one.shared = {1, {-kMost, kMost}, {}, {}, {}};
        }};
    for (std::size_t i = 0; i < changes.size(); ++i) {
        changes[i](offer.segments[0] = good);
        EXPECT_EQ(code_of(offer), Code::transport) << "change " << i;
    }
}

TEST(Protocol, ARelayedPieceOutsideItsSlabIsRefused) {
    const peer::Shared slab{1, {4096, 8192}, {}, {}, {}};
    EXPECT_EQ(code_of(RelayedPiece{slab, 8092, {0, 100}}, read_relayed_piece), Code::ok);
    for (const RelayedPiece& piece :
         {RelayedPiece{slab, 8093, {0, 100}}, RelayedPiece{slab, 4095, {0, 100}},
          RelayedPiece{slab, kMost, {0, 100}}, RelayedPiece{slab, 4096, {-kMost, kMost}}}) {
        EXPECT_EQ(code_of(piece, read_relayed_piece), Code::transport) << piece.address;
    }
}

TEST(Protocol, AChunkWhoseEndWouldOverflowIsRefused) {
    EXPECT_EQ(code_of(ChunkHeader{0, 1, 0}, read_chunk_header), Code::ok);
    EXPECT_EQ(code_of(ChunkHeader{0, 1, kMost}, read_chunk_header), Code::transport);
    EXPECT_EQ(code_of(ChunkHeader{0, 1, -1}, read_chunk_header), Code::transport);
}

TEST(Protocol, AFragmentOutsideItsMessageIsRefused) {
    const auto code_at = [](std::uint64_t offset, std::size_t size) {
        return code_of(FragmentHeader{{}, {Verb::offer, 1, kFragmentBytes + 5}, offset},
                       [&](Reader in) { read_fragment_header(in, size); });
    };
    EXPECT_EQ(code_at(0, kFragmentBytes), Code::ok);
    EXPECT_EQ(code_at(kFragmentBytes, 5), Code::ok);
    EXPECT_EQ(code_at(kFragmentBytes, 6), Code::transport);
    EXPECT_EQ(code_at(5, kFragmentBytes), Code::transport);
    EXPECT_EQ(code_at(2 * kFragmentBytes, kFragmentBytes), Code::transport);
}

TEST(Protocol, MessagesComeOutInOrderWhateverThatOfTheirFragments) {
    Bytes body(2 * kFragmentBytes + 5);
    std::generate(body.begin(), body.end(), [n = 0]() mutable { return std::byte(++n % 251); });
    Inbox inbox(1);
    const auto add = [&](std::size_t offset, std::size_t size) {
        inbox.accept_fragment({{kWireVersion, 0, 0}, {Verb::offer, 1, body.size()}, offset},
                              std::span(body).subspan(offset, size));
    };
    Bytes later;
    Writer(later).put(Envelope{kWireVersion, 0, 1});
    Writer(later).put(Header{Verb::confirmed, 1, 0});
    add(2 * kFragmentBytes, 5);
    inbox.accept(later);
    add(0, kFragmentBytes);
    EXPECT_TRUE(inbox.empty());
    add(kFragmentBytes, kFragmentBytes);
    std::vector<std::pair<Verb, Bytes>> messages;
    Status fault;
    inbox.take(
        [&](const Message& one) {
            messages.emplace_back(one.header.verb,
                                  Bytes(one.body.rest().begin(), one.body.rest().end()));
        },
        fault);
    EXPECT_TRUE(fault.ok());
    EXPECT_TRUE((messages == decltype(messages){{Verb::offer, body}, {Verb::confirmed, {}}}));
}

}  // namespace
}  // namespace ucxvmm::transport
