// Many messages in flight, spread evenly over some peers.
#pragma once

#include <string>

#include "bench/solver/solver.hpp"

namespace bench {

// The subject is MESSAGES/BYTES/PEERS. One run serves both modes.
Problem flight(const std::string& subject, const std::string& mode);

}  // namespace bench
