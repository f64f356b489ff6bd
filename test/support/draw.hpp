// Random choices, either from RapidCheck, which shrinks a failing case, or from a plain seed,
// which gives every rank the same case.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace kit {

// Both bounds are included.
using Draw = std::function<int(int low, int high)>;

Draw seeded(unsigned seed);

// The property returns what went wrong, or nothing. Fails the current test with the smallest case.
void for_all(const std::function<std::string(const Draw&)>& property);

}  // namespace kit
