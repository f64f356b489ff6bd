// A kernel and then a sum over all ranks, which the next kernel reads.
#pragma once

#include <string>

#include "bench/solver/solver.hpp"

namespace bench {

// The subject is WORDS.
Problem dot(const std::string& subject, const std::string& mode);

}  // namespace bench
