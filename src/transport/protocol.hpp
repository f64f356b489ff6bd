// The messages that lanes exchange beside UCX's tag matching.
//
// A send from GPU memory is an offer here plus an empty tagged message with the marker bit set.
// UCX matches the marker like any message. The k-th marker with a given tag then belongs to the
// k-th offer with that tag, because a receive that matches one of them matches them all.
//
//     eager      offer, data ->                  (<- done, if synchronous)
//     on loan    offer ->    <- borrowed    confirmed, or else data ->
//     direct     offer ->    (<- wish    granted ->)    <- done
//     relay      offer ->    <- pull    relay ->    <- relayed    <- done
//     otherwise  offer ->    <- pull    chunks ->    <- done
//
// A put is an offer that also says where it goes. A get asks the target for an offer. Neither has
// a marker.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.hpp"
#include "base/stats.hpp"
#include "layout/wire.hpp"
#include "peer/exports.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::transport {

inline constexpr std::uint32_t kWireVersion = 4;

// UCX drops a message that it has no memory to put together, so ours are cut to this size.
inline constexpr std::size_t kFragmentBytes = std::size_t{32} << 10;

// A lane of a rank.
using PeerId = std::uint32_t;

inline PeerId id_of(ucxvmm_peer peer) {
    return static_cast<PeerId>(peer.rank * UCXVMM_MAX_VCIS + peer.vci);
}

inline ucxvmm_peer peer_of(PeerId id) {
    return {static_cast<int>(id / UCXVMM_MAX_VCIS), static_cast<int>(id % UCXVMM_MAX_VCIS)};
}

enum class Verb : std::uint64_t {
    offer,      // an Offer and its source
    data,       // the packed bytes of an eager message
    failed,     // the bytes sent so far and a status: no more will come
    pull,       // a Pull
    relay,      // a RelayedPiece
    relayed,    // its range and a status: the staging is free again
    done,       // a status
    wish,       // a mailbox, and the buffer ids of the VMM handles to put in it
    granted,    // a status
    revoke,     // the subject is a buffer id to unmap
    borrowed,   // a Borrowing
    confirmed,  // nothing: the loan lasted until it was borrowed
    put,        // an Offer, an Access and the offer's source
    get,        // an Access; the subject is the tag for the offer that answers it
    refused,    // a status, for the get with this subject
    forgotten,  // nothing: a layout was lost, so tables must be sent again
    unmap,      // nothing: the program is about to open memory, so close what was revoked
    assembled,  // never sent: it keeps the place of a message that came in fragments
};

// An active message is an envelope, and then one or more headers, each followed by its body.
struct Envelope {
    std::uint32_t version;
    PeerId from;
    std::uint64_t sequence;  // UCX promises no order among active messages
};

struct Header {
    Verb verb;
    std::uint64_t subject;  // the sender's number for the transfer, unless the verb says otherwise
    std::uint64_t size;
};

// Part of the body of a long message, at a multiple of kFragmentBytes.
struct FragmentHeader {
    Envelope envelope;
    Header header;
    std::uint64_t offset;
};

struct ChunkHeader {
    std::uint64_t from;
    std::uint64_t transfer;
    std::int64_t position;
};

struct Pull {
    std::int64_t bytes;
    std::uint32_t remote;  // whether the two are on different nodes
    std::uint32_t relay;   // whether the receiver can take relayed pieces
};

// The answer to an eager offer on loan. `remote` also says that the receiver is on another node.
enum class Borrowing : std::uint8_t { copied, declined, remote };

struct RelayedPiece {
    peer::Shared slab;
    std::int64_t address;
    layout::Range range;
};

struct SharedSegment {
    peer::Shared shared;
    layout::Range stream;
};

struct Offer {
    std::uint64_t tag = 0;
    std::int64_t bytes = 0;
    std::uint64_t node = 0;
    Route route = Route::pipeline;
    bool synchronous = false;
    bool on_loan = false;  // eager, but the receiver may try the direct route first

    // The source, for the direct route. A process that sends to itself has no need of segments.
    // Both stay empty at a receiver that has no memory for them.
    layout::Layout layout;
    std::vector<SharedSegment> segments;

    [[nodiscard]] bool has_source() const { return route == Route::direct || on_loan; }
};

// Data in a window. The layout's origin counts from the displacement.
struct Access {
    std::uint64_t window = 0;
    std::int64_t displacement = 0;
    layout::Layout layout;
};

void write_access(const Access& access, layout::Encoder& layouts, Writer& out);
Access read_access(Reader& in, layout::Decoder& layouts);

void write_offer(const Offer& offer, Writer& out);
Offer read_offer(Reader& in);

// These do nothing for an offer without one.
void write_source(const Offer& offer, layout::Encoder& layouts, Writer& out);
void read_source(Reader& in, layout::Decoder& layouts, Offer& offer);

RelayedPiece read_relayed_piece(Reader& in);
ChunkHeader read_chunk_header(Reader in);
FragmentHeader read_fragment_header(Reader in, std::size_t fragment_size);

}  // namespace ucxvmm::transport
