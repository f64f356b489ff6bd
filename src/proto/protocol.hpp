// The interface of the routes, each of which has a file, and the choice among them.
#pragma once

#include "proto/worker.hpp"

namespace ucxvmm::proto {

// A transfer falls back to another protocol by changing its `protocol`.
class Protocol {
  public:
    // Announces the send, or else does nothing and returns false.
    virtual bool start(Send& send) const = 0;

    // These do what can be done without waiting.
    virtual State progress(Send& send) const = 0;
    virtual State progress(Receive& receive) const = 0;

    // The peer's word about a transfer. A receive may be unmatched yet.
    virtual void handle(Send& /*send*/, const link::Message& /*message*/) const {
        Reader::require(false);
    }
    virtual void handle(Receive& /*receive*/, const link::Message& /*message*/) const {
        Reader::require(false);
    }

  protected:
    ~Protocol() = default;
};

const Protocol& tagged();
const Protocol& eager();
const Protocol& speculative();
const Protocol& direct();
const Protocol& direct_write();
// Stands for every route that the receiver must ask for.
const Protocol& pieces();

// Gives it the first protocol that serves it.
void start(Send& send);
const Protocol& protocol_for(link::Offer offer);

}  // namespace ucxvmm::proto
