// For a tagged message whose buffer UCX must not touch by itself: one with gaps, or a receive
// buffer on a GPU. MPICH's own generic datatype will not do even on the host, as it fails when a
// fragment ends inside a number.
#pragma once

#include <ucp/api/ucp.h>

#include "proto/transfer.hpp"

namespace ucxvmm::proto {

// Its "buffer" is a Transfer.
ucp_datatype_t generic_datatype();

// For when UCX has delivered all that it will. Returns whether the bytes are in place.
bool finish_unpacking(Receive& receive);

}  // namespace ucxvmm::proto
