#pragma once

#include <vector>

#include "layout/constructors.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::mpi {

// The layout of one element, from the arguments of its MPI constructor in MPI's order.
layout::Layout build(ucxvmm_constructor constructor, layout::Numbers arguments,
                     const std::vector<layout::Element>& children);

}  // namespace ucxvmm::mpi
