#pragma once

#include <string>

#include "test/mpi/fixture.hpp"
#include "test/support/draw.hpp"

namespace kit {

// A tree of any of MPI's constructors, in their classic and large-count forms. Its blocks may
// overlap. Appends how it was made to `recipe`.
Type random_type(const Draw& draw, std::string& recipe);

bool overlaps(const Type& type);

}  // namespace kit
