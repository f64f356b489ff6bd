// One VCI's control messages. Those that are written for a peer gather until they are flushed,
// and then go as one active message.
#pragma once

#include <ucp/api/ucp.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "link/chunk.hpp"
#include "link/inbox.hpp"

namespace ucxvmm::link {

class Channel;
class Link;

// An active message. The longest eager message fits, and UCX sends that much in one piece.
struct Parcel : ListNode<> {
    static constexpr std::size_t kMostBody = kEagerBytes;

    // NOLINTNEXTLINE(*-member-init): the bytes are written before they are read
    Parcel(Channel& its_channel, Link& its_link) : channel(its_channel), link(its_link) {}

    Channel& channel;
    Link& link;
    std::uint64_t number = 0;
    std::size_t size = sizeof(Envelope);
    std::array<std::byte, sizeof(Envelope) + sizeof(Header) + kMostBody> bytes;
};

struct Unflushed;

// The channel's state for one peer.
class Link : public ListNode<Unflushed>, Immovable {
  public:
    explicit Link(PeerId id) : id_(id) {}

    [[nodiscard]] PeerId id() const { return id_; }

    // Stands for all that has been written so far.
    [[nodiscard]] std::uint64_t mark() const { return opened_; }
    // Whether that will arrive without another call of ours.
    [[nodiscard]] bool has_left(std::uint64_t mark) const { return mark <= left_; }

  private:
    friend Channel;

    PeerId id_;
    int unsent_count_ = 0;
    ucp_ep_h endpoint_ = nullptr;
    Parcel* open_ = nullptr;
    std::uint64_t opened_ = 0;
    std::uint64_t left_ = 0;
    List<Parcel> unsent_;  // which UCX has yet to finish with
    Inbox inbox_;
};

class Listener {
  public:
    virtual Link& link_to(PeerId id) = 0;
    // Called from within UCX's progress.
    virtual void on_message(Link& from, const Message& message) = 0;

  protected:
    ~Listener() = default;
};

class Channel : Immovable {
  public:
    Channel(const ucxvmm_job& job, int vci, ucp_worker_h worker, Listener& listener);
    ~Channel();

    void write(Link& to, Verb verb, std::uint64_t subject, std::span<const std::byte> body = {}) {
        if (body.size() > Parcel::kMostBody) {
            body = write_parts(to, body);
        }
        const Header header{verb, static_cast<std::uint16_t>(body.size()), subject};
        const std::size_t size = sizeof(header) + body.size();
        Parcel& parcel = to.open_ != nullptr && to.open_->size + size <= to.open_->bytes.size()
                             ? *to.open_
                             : open_parcel(to);
        std::byte* end = parcel.bytes.data() + std::exchange(parcel.size, parcel.size + size);
        std::memcpy(end, &header, sizeof(header));
        if (!body.empty()) {
            std::memcpy(end + sizeof(header), body.data(), body.size());
        }
    }

    // `fill` is given a Writer for the body.
    template <class Fill>
    void compose(Link& to, Verb verb, std::uint64_t subject, Fill fill) {
        Bytes body;
        Writer out(body);
        fill(out);
        write(to, verb, subject, body);
    }

    // The same as writing and flushing, but only if the message is short and can leave at once.
    bool try_send(Link& to, Verb verb, std::uint64_t subject, std::span<const std::byte> body);

    void flush(Link& to);
    void flush();

    // Hands the listener what this VCI has sent to itself.
    void loop_back();
    std::unique_ptr<Chunk> take_chunk();

    ucp_ep_h endpoint(Link& peer) const;
    [[nodiscard]] PeerId self() const { return self_; }
    [[nodiscard]] bool has_work() const {
        return !unflushed_.empty() || !looped_.empty() || !chunks_.empty() || !fault_.ok();
    }
    [[nodiscard]] bool idle() const { return !has_work() && unsent_ == 0; }
    // Set for good once a message has been lost, or could not be handled.
    [[nodiscard]] const Status& fault() const { return fault_; }
    // For a failure that would leave a peer waiting.
    void fail(const Status& status) {
        if (!closing_) {
            fault_.keep_first(status);
        }
    }

    // From now on a peer may be gone, and the failure of a send is no fault.
    void close() { closing_ = true; }
    [[nodiscard]] bool closing() const { return closing_; }

  private:
    std::span<const std::byte> write_parts(Link& to, std::span<const std::byte> body);
    [[nodiscard]] Envelope next_envelope(const Link& to) const;
    Parcel& open_parcel(Link& to);
    void send_parcel(Link& to);
    void retire(Parcel& parcel, ucs_status_t status);
    void deliver(std::span<const std::byte> bytes);
    void listen(unsigned id, ucp_am_recv_callback_t handler);

    static void on_sent(void* request, ucs_status_t status, void* parcel);
    static ucs_status_t on_parcel(void* argument, const void* header, std::size_t header_size,
                                  void* data, std::size_t size, const ucp_am_recv_param_t* param);
    static ucs_status_t on_chunk(void* argument, const void* header, std::size_t header_size,
                                 void* data, std::size_t size, const ucp_am_recv_param_t* param);

    const ucxvmm_job& job_;
    PeerId self_;
    ucp_worker_h worker_;
    Listener& listener_;
    Pool<Parcel> parcels_;
    List<Link, Unflushed> unflushed_;
    List<Parcel> looped_;
    std::size_t unsent_ = 0;
    std::deque<std::unique_ptr<Chunk>> chunks_;
    Status fault_;
    bool closing_ = false;
};

}  // namespace ucxvmm::link
