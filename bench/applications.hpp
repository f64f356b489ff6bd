// The types of applications, with the sizes that DDTBench gives them, and some awkward ones.
#pragma once

#include <vector>

#include "bench/workloads.hpp"

namespace bench {

std::vector<NamedWorkload> applications();

}  // namespace bench
