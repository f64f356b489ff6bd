// What the benchmark programs share: starting CUDA and MPI, and reading arguments.
#pragma once

#include <getopt.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/gpu.hpp"

namespace bench {

struct World {
    int rank = 0;
    int ranks = 0;
};

struct Plan {
    bool uses_gpu = false;
    bool timed = false;
    std::function<bool(World)> run;  // whether all bytes were right; empty to print the usage
};

// `parse` runs before MPI_Init. A std::invalid_argument is a wrong use, and gives status 2. From
// the plan's run it must come on all ranks.
int run_program(const char* name, const char* usage, const std::function<Plan()>& parse);

// As the launcher gives it, so it is known before MPI_Init.
int rank_on_node();

// Hands each flag to `take`, and returns the other words. `letters` is getopt's.
std::vector<std::string> read_flags(int argc, char** argv, const std::string& letters,
                                    std::vector<option> flags,
                                    const std::function<void(int, const std::string&)>& take);

// `what` completes the message "'word' is not ...".
int parse_number(std::string_view word, int least, const std::string& what);
kit::Kind parse_kind(std::string_view word, kit::Kind first = kit::Kind::host);
std::vector<std::string> split(std::string_view text, char separator);

// Throws std::invalid_argument otherwise.
void require(bool condition, const std::string& complaint);

}  // namespace bench
