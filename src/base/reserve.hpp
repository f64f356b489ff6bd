// Host memory that is set aside for when the heap runs out. A message that is half announced cannot
// be taken back, so the small allocations of the protocol must not fail.
#pragma once

#include <cstddef>

namespace ucxvmm {

// Sets it aside, or makes it whole again if the system now allows. Cheap while it is whole.
void stock_reserve() noexcept;

// For an allocation that has failed. Gives the system enough for another try, or returns false. If
// a small one cannot be helped, this ends the process.
bool draw_on_reserve(std::size_t bytes) noexcept;

}  // namespace ucxvmm
