#pragma once

#include "acceptance/options.hpp"
#include "acceptance/summary.hpp"
#include "acceptance/watchdog.hpp"

namespace ucxvmm::check {

// Runs the rounds on all ranks, and reports at rank 0. Returns the exit status.
int run_job(const Options& options, const Rank& self, Watchdog& watchdog);

}  // namespace ucxvmm::check
