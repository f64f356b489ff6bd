// An allreduce among a few ranks of one node. They may differ in their kinds of memory, so each
// first tells all the others what it has:
//
// - Host memory, and little of it: the numbers come along, and each rank combines them.
// - GPU memory that can be mapped: the first rank runs one kernel, which reads every input and
//   writes every output, and then tells the others.
//
// Either way the operands are combined in the order of the ranks, so all get the same bits.
#pragma once

#include "exchange/vci.hpp"

namespace ucxvmm::coll {

bool is_short(int ranks, std::int64_t bytes);

// Takes the VCI's lock itself.
ucxvmm_outcome short_allreduce(exchange::Vci& vci, const ucxvmm_collective& collective,
                               bool decline);

}  // namespace ucxvmm::coll
