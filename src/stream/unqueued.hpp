// A send or a receive that MPI's ordinary calls start on a stream communicator. It must match the
// queued ones, so it too goes by the service, from a copy on the host.
#pragma once

#include "exec/copier.hpp"
#include "stream/message.hpp"

namespace ucxvmm::stream {

class Unqueued : Immovable {
  public:
    Unqueued(GroupPtr group, exec::Copier& copier, Message message, ucp_tag_message_h claim);

    void cancel() { task_.cancel(); }
    [[nodiscard]] bool done() const { return task_.done(); }
    [[nodiscard]] const ucxvmm_arrival& arrival() const { return task_.arrival(); }
    // Once it is done. Throws if a receive has failed.
    void finish();

  private:
    [[nodiscard]] Buffer packed() const;
    [[nodiscard]] Action action(ucp_tag_message_h claim) const;

    GroupPtr group_;
    exec::Copier& copier_;
    Message message_;
    exec::Lease packed_;
    Task task_;
};

}  // namespace ucxvmm::stream
