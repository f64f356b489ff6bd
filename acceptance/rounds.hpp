#pragma once

#include <string>
#include <vector>

namespace ucxvmm::check {

inline constexpr int kIdle = -1;

// A rank's partner in each round, given the host of every rank. Each pair meets once. Rounds within
// nodes alternate with rounds between them, so a run that is cut short has seen both.
std::vector<int> partners_of(int rank, const std::vector<std::string>& hosts);

}  // namespace ucxvmm::check
