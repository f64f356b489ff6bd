// Puts and gets. Each is a message whose other end the origin names, so it needs no matching. The
// target's lane serves it, by the same routes as any message.
#include "transport/lane.hpp"

namespace ucxvmm::transport {

void Lane::put(PeerId peer, memory::Buffer&& from, const Access& to, ucxvmm_operation* operation) {
    if (from.layout.size() > to.layout.size()) {
        throw Error(Code::truncated, "a put of ", from.layout.size(), " bytes names only ",
                    to.layout.size(), " at the target");
    }
    start(peer, {services_.job.marker, true, &to}, std::move(from), operation);
}

void Lane::get(PeerId peer, const Access& from, Target&& to, ucxvmm_operation* operation) {
    if (from.layout.size() > to.buffer.layout.size()) {
        throw Error(Code::truncated, "a get of ", from.layout.size(), " bytes has room for only ",
                    to.buffer.layout.size());
    }
    // With the marker bit, no message's offer has this tag.
    const std::uint64_t tag = ++last_number_ << 32U | services_.job.marker;
    pairing_.keep_receive(tag, {operation, std::move(to)});
    try {
        services_.send_layouts(
            peer, Verb::get, tag, services_.chores,
            [&](layout::Encoder& layouts, Writer& out) { write_access(from, layouts, out); });
    } catch (...) {
        pairing_.take_receive(tag);
        throw;
    }
}

layout::Layout Lane::locate(const Access& access) const {
    ucxvmm_window window{};
    Reader::require(services_.job.find_window(access.window, &window));
    const layout::Layout within =
        access.layout.shifted(layout::checked_product(access.displacement, window.unit));
    if (const layout::Range span = within.span();
        window.bounded && !layout::Range{0, window.size}.covers(span)) {
        throw Error(Code::argument, "bytes ", span.begin, " to ", span.end,
                    " are not within the target's window of ", window.size);
    }
    return within.shifted(window.base);
}

void Lane::on_put(const Message& message) {
    const Key key{message.from, message.header.subject};
    Reader in = message.body;
    Offer offer = read_offer(in);
    std::optional<Access> access;
    const Status read = services_.read_layouts(message, [&](layout::Decoder& layouts) {
        access = read_access(in, layouts);
        read_source(in, layouts, offer);
    });
    admit(key, std::move(offer));
    layout::Layout layout;
    const Status found = access ? attempt([&] { layout = locate(*access); }) : read;
    pair(key, {nullptr, found.ok() ? Target(layout) : Target(0, found)});
}

void Lane::on_get(const Message& message) {
    const PeerId peer = message.from;
    const std::uint64_t tag = message.header.subject;
    Reader::require((tag & services_.job.marker) != 0);
    Reader in = message.body;
    Access access;
    const Status read = services_.read_layouts(
        message, [&](layout::Decoder& layouts) { access = read_access(in, layouts); });
    const Status status = attempt([&] {
        read.throw_if_failed();
        const layout::Layout layout = locate(access);
        start(peer, {tag}, memory::classify(layout, {0, layout.size()}), nullptr);
    });
    if (!status.ok()) {
        services_.channel.send(peer, Verb::refused, tag, services_.chores,
                               [&](Writer& out) { out.put_status(status); });
    }
}

void Lane::on_refused(std::uint64_t tag, Reader in) {
    const Status status = in.get_status();
    Reader::require((tag & services_.job.marker) != 0 && !status.ok());
    const std::optional<Receive> receive = pairing_.take_receive(tag);
    Reader::require(receive.has_value());
    services_.complete(receive->operation, {status.code, "at the target: " + status.cause}, 0, 0);
}

}  // namespace ucxvmm::transport
