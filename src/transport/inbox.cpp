#include "transport/inbox.hpp"

namespace ucxvmm::transport {

void Inbox::accept(std::span<const std::byte> bytes) {
    Reader in(bytes);
    const auto [version, from, sequence] = in.get<Envelope>();
    Reader::require(version == kWireVersion && peer_of(from).rank < ranks_);
    Order& order = orders_[from];
    if (sequence != order.delivered) {
        order.early.try_emplace(sequence, in.rest().begin(), in.rest().end());
        return;
    }
    const auto deliver = [&, peer = from](std::span<const std::byte> contents) {
        Writer out(ready_);
        out.put(peer);
        out.put(std::uint64_t{contents.size()});
        out.put_raw(contents);
    };
    deliver(in.rest());
    while (const auto next = order.early.extract(++order.delivered)) {
        deliver(next.mapped());
    }
}

void Inbox::accept_fragment(const FragmentHeader& where, std::span<const std::byte> fragment) {
    const auto [version, from, sequence] = where.envelope;
    Reader::require(version == kWireVersion);
    if (assemblies_.try_emplace({from, sequence}, where.header)
            .first->second.add(where, fragment)) {
        Bytes stand_in;
        Writer out(stand_in);
        out.put(where.envelope);
        out.put(Header{Verb::assembled, sequence, 0});
        accept(stand_in);
    }
}

Message Inbox::next_message(PeerId from, Reader& in) {
    const auto header = in.get<Header>();
    if (header.verb != Verb::assembled) {
        return {from, header, in.take(header.size)};
    }
    const auto entry = assemblies_.extract({from, header.subject});
    Reader::require(!entry.empty());
    const Assembly& message = assembled_.emplace(std::move(entry.mapped()));
    return {from, message.header(), Reader(message.body()),
            message.body().size() < message.header().size};
}

}  // namespace ucxvmm::transport
