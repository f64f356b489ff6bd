#pragma once

#include <string>
#include <vector>

namespace ucxvmm {

enum class LogLevel { warn, info };

struct Settings {
    bool same_node = true;
    bool stats = false;
    LogLevel log = LogLevel::warn;
};

struct ParsedSettings {
    Settings settings;
    std::vector<std::string> warnings;
};

// Reads the UCXVMM_* entries of a null-terminated list of NAME=VALUE. Throws on a bad value.
ParsedSettings parse_settings(const char* const* environment);

// The settings of this process, read from its environment on the first call.
const Settings& settings();

}  // namespace ucxvmm
