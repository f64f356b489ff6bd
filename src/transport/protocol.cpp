#include "transport/protocol.hpp"

#include <algorithm>
#include <utility>

#include "transport/route.hpp"

namespace ucxvmm::transport {
namespace {

using layout::Range;

constexpr Range kAddresses{1, layout::kLimit};

// Only compares, so it is safe before anything is known of the range.
void require_within(Range outer, Range range) {
    Reader::require(!range.empty() && outer.covers(range));
}

void check_shared(const peer::Shared& shared) {
    const bool allocation = shared.reservation == Range{};
    require_within(kAddresses, allocation ? shared.addresses : shared.reservation);
    require_within(allocation ? kAddresses : shared.reservation, shared.addresses);
}

// Bytes in no segment would be skipped without a word.
void check_segments(const std::vector<SharedSegment>& segments, const layout::Layout& layout) {
    Range addresses;
    Range whole;
    for (const auto& [shared, stream] : segments) {
        check_shared(shared);
        require_within({0, layout.size()}, stream);
        Reader::require(shared.addresses.begin >= addresses.end);
        addresses = layout::hull(addresses, shared.addresses);
        whole = layout::hull(whole, stream);
    }
    Reader::require(addresses.covers(layout.span()) && whole.size() == layout.size());
}

}  // namespace

void write_access(const Access& access, layout::Encoder& layouts, Writer& out) {
    out.put(access.window);
    out.put(access.displacement);
    layouts.encode(access.layout, out);
}

Access read_access(Reader& in, layout::Decoder& layouts) {
    return {in.get<std::uint64_t>(), in.get<std::int64_t>(), layouts.decode(in)};
}

void write_offer(const Offer& offer, Writer& out) {
    out.put(offer.tag);
    out.put(offer.bytes);
    out.put(offer.node);
    out.put(offer.route);
    out.put(static_cast<std::uint8_t>(offer.synchronous));
    out.put(static_cast<std::uint8_t>(offer.on_loan));
}

Offer read_offer(Reader& in) {
    Offer offer;
    offer.tag = in.get<std::uint64_t>();
    offer.bytes = in.get<std::int64_t>();
    offer.node = in.get<std::uint64_t>();
    offer.route = in.get<Route>();
    offer.synchronous = in.get<std::uint8_t>() != 0;
    offer.on_loan = in.get<std::uint8_t>() != 0;
    Reader::require(offer.bytes > 0 && (offer.route == Route::eager
                                            ? offer.bytes <= kEagerBytes
                                            : !offer.on_loan && (offer.route == Route::direct ||
                                                                 offer.route == Route::pipeline)));
    return offer;
}

void write_source(const Offer& offer, layout::Encoder& layouts, Writer& out) {
    if (offer.has_source()) {
        out.put_all(offer.segments);
        layouts.encode(offer.layout, out);
    }
}

void read_source(Reader& in, layout::Decoder& layouts, Offer& offer) {
    if (!offer.has_source()) {
        return;
    }
    auto segments = in.get_all<SharedSegment>();
    layout::Layout layout = layouts.decode(in);
    Reader::require(layout.size() == offer.bytes);
    if (!segments.empty()) {
        check_segments(segments, layout);
    }
    offer.layout = std::move(layout);
    offer.segments = std::move(segments);
}

RelayedPiece read_relayed_piece(Reader& in) {
    const auto piece = in.get<RelayedPiece>();
    check_shared(piece.slab);
    require_within({0, layout::kLimit}, piece.range);
    Reader::require(piece.slab.reservation.empty() && piece.slab.addresses.contains(piece.address));
    require_within(piece.slab.addresses, {piece.address, piece.address + piece.range.size()});
    return piece;
}

ChunkHeader read_chunk_header(Reader in) {
    const auto header = in.get<ChunkHeader>();
    Reader::require(Range{0, layout::kLimit}.contains(header.position));
    return header;
}

FragmentHeader read_fragment_header(Reader in, std::size_t fragment_size) {
    const auto fragment = in.get<FragmentHeader>();
    const std::uint64_t whole = fragment.header.size;
    Reader::require(whole < layout::kLimit && fragment.offset < whole &&
                    fragment.offset % kFragmentBytes == 0 &&
                    fragment_size == std::min(kFragmentBytes, whole - fragment.offset));
    return fragment;
}

}  // namespace ucxvmm::transport
