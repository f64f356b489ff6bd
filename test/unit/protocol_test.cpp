// What a peer sends is checked before any of it is used as an address.
#include "transport/protocol.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <limits>

#include "layout/canonical.hpp"

namespace ucxvmm::transport {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

Code code_of(const Offer& offer) {
    Bytes bytes;
    Writer out(bytes);
    layout::Encoder encoder;
    write_offer(offer, encoder, out);
    Reader in(bytes);
    layout::Decoder decoder;
    return attempt([&] { read_offer(in, decoder); }).code;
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

}  // namespace
}  // namespace ucxvmm::transport
