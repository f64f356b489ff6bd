#pragma once

#include <chrono>
#include <set>
#include <string>

#include "test/support/gpu.hpp"

namespace ucxvmm::check {

inline constexpr std::string_view kUsage =
    "Usage: mpiexec -n RANKS ucxvmm-check [OPTION...]\n"
    "Checks the bytes between each pair of ranks in each kind of memory, and prints the route,\n"
    "latency and bandwidth. Exits with 1 on wrong bytes, an error or a hang.\n"
    "  --json FILE      also writes the report there, for a bug report\n"
    "  --each-pair      lists every pair, and not only their classes\n"
    "  --memory KINDS   some of host,pinned,device,pool,managed,vmm,vmm_private,vmm_host (all)\n"
    "  --kib N          the size of a long message, from 16 to 262144 KiB (4096)\n"
    "  --seconds N      starts no round of pairs after this long; 0 for no limit (60)\n"
    "  --timeout N      the seconds after which one pair and kind counts as hung (60)\n";

struct Options {
    bool help = false;
    bool each_pair = false;
    std::string json;
    std::set<kit::Kind> kinds;
    int kib = 4096;
    int seconds = 60;
    std::chrono::seconds timeout{60};
};

// Throws std::invalid_argument.
Options parse(int argc, char** argv);

}  // namespace ucxvmm::check
