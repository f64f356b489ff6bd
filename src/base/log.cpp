#include "base/log.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "base/settings.hpp"

namespace ucxvmm {

void print_line(const std::string& line) {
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
    if (settings().log == LogLevel::info) {
        warn_once(explanation);
    }
}

}  // namespace ucxvmm
