// A stencil and then a halo exchange between two ranks, in each of the ways that are compared.
#pragma once

#include <string>

#include "bench/solver/solver.hpp"

namespace bench {

// The subject is CELLS/RADIUS/FIELDS.
Problem halo(const std::string& subject, const std::string& mode);

}  // namespace bench
