#include "bench/lines.hpp"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <sstream>
#include <tuple>
#include <utility>

namespace bench {
namespace {

// MPI has no way out of a call that hangs, so the process prints this and ends.
std::string farewell;

void give_up(int /*signal*/) {
    std::ignore = write(STDOUT_FILENO, farewell.c_str(), farewell.size());
    _exit(3);
}

// The release, and in MPICH's family the device.
std::string library() {
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    std::string summary;
    for (const std::string& line : split(version.substr(0, version.find('\0')), '\n')) {
        if (summary.empty() || line.find("Device:") != std::string::npos) {
            summary += " " + split(line, ',')[0];
        }
    }
    return summary;
}

}  // namespace

void end_after(int seconds, const std::string& last_words) {
    alarm(0);
    farewell = last_words;
    (void)std::signal(SIGALRM, give_up);
    alarm(static_cast<unsigned>(seconds));
}

Lines::Lines(World world, int timeout, bool timed)
    : speaks_(world.rank == 0), timeout_(timeout), timed_(timed) {
    if (speaks_) {
        std::printf("# library:%s\n", library().c_str());
        std::puts("operation,subject,method,memory,status,bytes,runs,repeats,first,value");
    }
}

void Lines::begin(std::string name) {
    columns_ = std::move(name);
    std::ranges::replace(columns_, ':', ',');
    // The others wait longer, or the launcher might end rank 0 before it has spoken.
    end_after(timeout_ + (speaks_ ? 0 : 2), speaks_ ? columns_ + ",timeout,,,,,\n" : "");
}

void Lines::print(const Timing& timing, std::size_t bytes) {
    all_right_ = all_right_ && timing.right;
    std::ostringstream times;
    if (timed_) {
        times << timing.repeats << ',' << timing.first << ',' << timing.median;
    } else {
        times << ",,";
    }
    if (speaks_) {
        std::printf("%s,%s,%zu,%d,%s\n", columns_.c_str(), timing.right ? "right" : "WRONG", bytes,
                    timing.runs, times.str().c_str());
    }
}

void Lines::skip() const {
    if (speaks_) {
        std::printf("%s,skipped,,,,,\n", columns_.c_str());
    }
}

bool Lines::finish() const {
    end_after(timeout_);
    return all_right_;
}

}  // namespace bench
