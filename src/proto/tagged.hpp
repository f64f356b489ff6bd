// For messages that UCX matches itself: those of a communicator with processes of another job,
// which may run another MPICH. The send or receive has no peer.
#pragma once

#include "proto/transfer.hpp"

namespace ucxvmm::proto {

// GPU memory goes as a packed copy, which is made before this returns.
void send_tagged(Send& send, ucp_ep_h endpoint);

// Before the receive is matched to its operation. One that was probed has UCX's handle instead.
void expect_tagged(Receive& receive, std::uint64_t tag, std::uint64_t mask);

}  // namespace ucxvmm::proto
