#pragma once

#include "proto/transfer.hpp"

namespace ucxvmm::proto {

// Has a kernel copy the sender's buffer into the receive buffer. Returns why it cannot, or else
// leaves the receive waiting: for the launch, or for VMM handles and then another call of this.
Status start_reading(Receive& receive);

// At Step::read.
Status outcome_of_reading(Receive& receive);

// A plan with no jobs, which keeps a peer's adjacent bytes mapped for the context of a buffer of
// ours. Null while VMM handles are missing. Throws if they cannot be mapped.
Ref<Plan> map_adjacent(Peer& peer, Source& source, const Buffer& near);

}  // namespace ucxvmm::proto
