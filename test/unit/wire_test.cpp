// What a peer sends is checked before any of it is used as an address.
#include "link/wire.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "layout/canonical.hpp"
#include "link/inbox.hpp"

namespace ucxvmm::link {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

Code code_of(const SharedBuffer& offer) {
    Bytes bytes;
    Writer out(bytes);
    layout::Encoder encoder;
    write_shared_buffer(offer, encoder, out);
    Reader in(bytes);
    layout::Decoder decoder;
    return attempt([&] { read_shared_buffer(in, decoder); }).code;
}

template <class Value, class Read>
Code code_of(const Value& value, Read read) {
    Reader in(std::as_bytes(std::span(&value, 1)));
    return attempt([&] { read(in); }).code;
}

TEST(Wire, ASegmentOutOfBoundsIsRefused) {
    const SharedSegment good{{1, {4096, 8192}, {4096, 16384}, {}, {}}, {0, 100}};
    SharedBuffer offer{layout::bytes_at(4096, 100), {good}};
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

TEST(Wire, ARelayedPieceOutsideItsSlabIsRefused) {
    const peer::Shared slab{1, {4096, 8192}, {}, {}, {}};
    EXPECT_EQ(code_of(RelayedPiece{slab, 8092, {0, 100}}, read_relayed_piece), Code::ok);
    for (const RelayedPiece& piece :
         {RelayedPiece{slab, 8093, {0, 100}}, RelayedPiece{slab, 4095, {0, 100}},
          RelayedPiece{slab, kMost, {0, 100}}, RelayedPiece{slab, 4096, {-kMost, kMost}}}) {
        EXPECT_EQ(code_of(piece, read_relayed_piece), Code::transport) << piece.address;
    }
}

TEST(Wire, AChunkWhoseEndWouldOverflowIsRefused) {
    EXPECT_EQ(code_of(ChunkHeader{0, 1, 0}, read_chunk_header), Code::ok);
    EXPECT_EQ(code_of(ChunkHeader{0, 1, kMost}, read_chunk_header), Code::transport);
    EXPECT_EQ(code_of(ChunkHeader{0, 1, -1}, read_chunk_header), Code::transport);
}

using Heard = std::vector<std::pair<Verb, Bytes>>;

// Of one control message.
Bytes contents(Verb verb, const Bytes& body, std::size_t stated_size) {
    Bytes bytes;
    Writer(bytes).put(Header{verb, static_cast<std::uint16_t>(stated_size), 0});
    Writer(bytes).put_raw(body);
    return bytes;
}

void accept(Inbox& inbox, std::uint32_t sequence, const Bytes& bytes, Heard& heard) {
    inbox.accept(sequence, bytes, [&](const Message& one) {
        heard.emplace_back(one.verb, Bytes(one.body.rest().begin(), one.body.rest().end()));
    });
}

TEST(Inbox, MessagesComeOutInOrderWhateverThatOfTheirParts) {
    const Bytes a{std::byte{1}};
    const Bytes b{std::byte{2}};
    Inbox inbox;
    Heard heard;
    accept(inbox, 2, contents(Verb::confirmed, {}, 0), heard);
    accept(inbox, 1, contents(Verb::define, b, 1), heard);
    EXPECT_TRUE(heard.empty());
    accept(inbox, 0, contents(Verb::part, a, 1), heard);
    EXPECT_TRUE((heard == Heard{{Verb::define, {a[0], b[0]}}, {Verb::confirmed, {}}}));
}

TEST(Inbox, TheSequenceWrapsAround) {
    Inbox inbox;
    Heard heard;
    const Bytes nothing;
    for (std::uint32_t sequence = 0; sequence < Envelope::kSequences - 1; ++sequence) {
        accept(inbox, sequence, nothing, heard);
    }
    accept(inbox, 0, contents(Verb::fin, {}, 0), heard);
    accept(inbox, Envelope::kSequences - 1, contents(Verb::rts, {}, 0), heard);
    EXPECT_TRUE((heard == Heard{{Verb::rts, {}}, {Verb::fin, {}}}));
}

TEST(Inbox, ABodyBeyondTheMessageIsRefused) {
    Inbox inbox;
    Heard heard;
    EXPECT_THROW(accept(inbox, 0, contents(Verb::data, {}, 1), heard), Error);
}

}  // namespace
}  // namespace ucxvmm::link
