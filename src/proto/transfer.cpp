#include "proto/transfer.hpp"

#include "proto/worker.hpp"

namespace ucxvmm::proto {

void Transfer::tell(Verb verb, std::span<const std::byte> body) {
    worker.channel.write(*peer, verb, id, body);
    mark = peer->mark();
}

void Send::announce(link::Offer offer, std::uint32_t buffer) {
    if (offer != link::Offer::tagged) {
        worker.introduce(*peer);
        id = peer->sends.add(*this);
    }
    const link::Rts rts{tag, bytes, buffer, offer, static_cast<std::uint16_t>(synchronous)};
    if (access == nullptr) {
        return tell_value(announcement, rts);
    }
    Bytes body;
    Writer out(body);
    out.put(rts);
    link::write_access(*std::exchange(access, nullptr), peer->encoder, out);
    tell(announcement, body);
}

State Receive::answer() {
    status.ok() ? tell(Verb::fin) : tell_status(Verb::fin, status);
    return State::finished;
}

void Receive::on_failed(Reader in) {
    Status cause = in.get_status();
    Reader::require(!std::exchange(has_data, true) && !cause.ok());
    // A collective passes the same failure on from rank to rank.
    if (constexpr const char* kWhere = "at the sender: "; !cause.cause.starts_with(kWhere)) {
        cause.cause.insert(0, kWhere);
    }
    status.keep_first(cause);
}

}  // namespace ucxvmm::proto
