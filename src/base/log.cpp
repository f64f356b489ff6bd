#include "base/log.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "base/settings.hpp"

namespace ucxvmm {

void print_line(const std::string& line) {
    (void)std::fputs(("ucxvmm: " + line + "\n").c_str(), stderr);
}

void explain_once(const std::string& explanation) {
    if (settings().log != LogLevel::info) {
        return;
    }
    static std::mutex mutex;
    static std::set<std::string> seen;
    const std::lock_guard lock(mutex);
    if (seen.insert(explanation).second) {
        print_line(explanation);
    }
}

}  // namespace ucxvmm
