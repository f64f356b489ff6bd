#pragma once

#include <ucp/api/ucp.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "transport/incoming.hpp"
#include "transport/landing.hpp"
#include "transport/outgoing.hpp"
#include "transport/pairing.hpp"

namespace ucxvmm::transport {

// The traffic of one UCP worker. The caller serialises all calls.
class Lane : Immovable {
  public:
    // A receive buffer. Adjacent host bytes, the common case, need no layout and no allocation.
    struct Destination {
        layout::Range host_bytes;
        std::optional<Target> target;
    };

    Lane(const ucxvmm_job& job, exec::Copier& copier, registration::Registrar& registrar, int index,
         ucp_worker_h worker);

    // With a failure, the message takes its place in the order, and both sides then fail.
    void send(PeerId peer, std::uint64_t tag, bool synchronous, memory::Buffer&& buffer,
              const Status& failure, ucxvmm_operation* operation);
    void receive(std::uint64_t tag, std::uint64_t mask, Destination&& destination,
                 ucxvmm_operation* operation);
    void receive_bytes(std::uint64_t tag, std::uint64_t mask, layout::Range host_bytes,
                       ucxvmm_operation* operation);
    bool probe(std::uint64_t tag, std::uint64_t mask, ucxvmm_operation* claim,
               ucxvmm_result& found);
    static void receive_claimed(Destination&& destination, ucxvmm_operation* claim);
    static void cancel(ucxvmm_operation* operation);

    void put(PeerId peer, memory::Buffer&& from, const Access& to, ucxvmm_operation* operation);
    void get(PeerId peer, const Access& from, Target&& to, ucxvmm_operation* operation);

    // Throws for good once a step of the protocol has been lost, to a malformed message or to lack
    // of memory. Offers and markers may then be out of step, so the job must end.
    void progress();

    // Before the program sends an IPC handle: has the peers close all that we have freed.
    void revoke_freed();

    // For closing. After stop_chores() the lane speaks only when spoken to.
    void stop_chores() { closing_ = true; }
    [[nodiscard]] bool quiet() const;

  private:
    struct Posting;
    using Key = std::pair<PeerId, std::uint64_t>;

    struct Receive {
        ucxvmm_operation* operation;
        Target target;
    };

    // A transfer that is polled. The first two kinds live in the maps below.
    using Busy = std::variant<Incoming*, Outgoing*, std::unique_ptr<Landing>>;

    template <class Post>
    void post(layout::Range host_bytes, Landing* landing, ucxvmm_operation* operation,
              Post post_to_ucx);
    Landing* landing_for(Destination& destination, ucxvmm_operation* operation);
    auto by_tag(std::uint64_t tag, std::uint64_t mask);
    static void on_receive(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info,
                           void* operation);
    bool matched_plainly(ucxvmm_operation* operation, const ucp_tag_recv_info_t& info) const;
    void matched(ucxvmm_operation* operation, ucs_status_t status, const ucp_tag_recv_info_t& info);
    void pair(Key key, Receive receive);

    [[nodiscard]] layout::Layout locate(const Access& access) const;
    void on_put(const Message& message);
    void on_get(const Message& message);
    void on_refused(std::uint64_t tag, Reader in);

    Outgoing& start(PeerId peer, const Heading& heading, memory::Buffer&& buffer,
                    ucxvmm_operation* operation);
    void handle(const Message& message);
    Incoming& admit(Key key, Offer&& offer);
    void on_offer(const Message& message);
    void on_borrowed(Key key, Reader in);
    void on_wish(PeerId peer, Reader in);
    void on_on_reply(PeerId peer, Reader in);
    template <class Side>
    Side& wake(Side& transfer);
    template <class Side>
    void retire(Side* transfer, State state);
    static void retire(const std::unique_ptr<Landing>& /*landing*/, State /*state*/) {}
    void erase(const Incoming& transfer) { incoming_.erase(transfer.key()); }
    void erase(const Outgoing& transfer) { outgoing_.erase(transfer.number()); }
    Incoming& wake_incoming(Key key);
    Outgoing& wake_outgoing(std::uint64_t number);
    void take_arrivals();
    void attend();
    bool poll_busy();
    void serve();
    void do_chores();

    Services services_;
    ucp_worker_h worker_;
    bool counting_ = settings().stats;
    Pairing<Key, Receive> pairing_;
    std::map<Key, Incoming> incoming_;
    std::unordered_map<std::uint64_t, Outgoing> outgoing_;
    std::uint64_t last_number_ = 0;
    std::vector<Busy> busy_;
    std::vector<Busy> polling_;
    Status fault_;

    unsigned polls_ = 0;
    std::chrono::steady_clock::time_point next_check_;
    bool closing_ = false;
};

}  // namespace ucxvmm::transport
