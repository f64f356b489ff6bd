// The lines of CSV that bench/compare reads, and the watch on a measurement that hangs.
#pragma once

#include <cstddef>
#include <string>

#include "bench/program.hpp"
#include "bench/timing.hpp"

namespace bench {

// Ends the process with status 3 unless it is called again within `seconds`.
void end_after(int seconds, const std::string& last_words = "");

// Rank 0 prints. A name is a measurement's argument, OPERATION:SUBJECT:METHOD:MEMORY.
class Lines {
  public:
    Lines(World world, int timeout, bool timed);

    void begin(std::string name);
    void print(const Timing& timing, std::size_t bytes);
    void skip() const;
    // Whether all were right.
    [[nodiscard]] bool finish() const;

  private:
    bool speaks_;
    int timeout_;
    bool timed_;
    std::string columns_;
    bool all_right_ = true;
};

}  // namespace bench
