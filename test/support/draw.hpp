// Random choices, either from RapidCheck, which shrinks a failing case, or from a plain seed,
// which gives every rank the same case.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>

namespace kit {

// Both bounds are included.
using Draw = std::function<int(int low, int high)>;

inline Draw seeded(unsigned seed) {
    return [engine = std::make_shared<std::mt19937>(seed)](int low, int high) {
        return low + static_cast<int>((*engine)() % static_cast<unsigned>(high - low + 1));
    };
}

// The property returns what went wrong, or nothing. Fails the current test with the smallest case.
void for_all(const std::function<std::string(const Draw&)>& property);

}  // namespace kit
