#include "base/log.hpp"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

#include "base/settings.hpp"

namespace ucxvmm {
namespace {

constinit std::atomic<LogReader> log_reader;

}  // namespace

void divert_log(LogReader reader) {
    log_reader = reader;
}

void print_line(const std::string& line) {
    if (const LogReader reader = log_reader) {
        return reader(line.c_str(), false);
    }
    (void)std::fputs(("ucxvmm: " + line + "\n").c_str(), stderr);
}

void warn_once(const std::string& warning) {
    static std::mutex mutex;
    static auto* const seen = new std::set<std::string>;  // still there for exit handlers
    const std::lock_guard lock(mutex);
    if (seen->insert(warning).second) {
        print_line(warning);
    }
}

void explain_once(const std::string& explanation) {
    if (const LogReader reader = log_reader) {
        reader(explanation.c_str(), true);
    }
    if (settings().log == LogLevel::info) {
        warn_once(explanation);
    }
}

}  // namespace ucxvmm
