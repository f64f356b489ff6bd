// Committing a new type and sending its first message, between memory that has been used before.
#pragma once

#include <memory>

#include "bench/program.hpp"
#include "bench/timing.hpp"

namespace bench {

// A vector of ints.
std::unique_ptr<Work> first_regular(int blocks, kit::Kind kind, World world);
// One to three ints at random places, in another order each time.
std::unique_ptr<Work> first_irregular(int blocks, kit::Kind kind, World world);

}  // namespace bench
