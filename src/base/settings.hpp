#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace ucxvmm {

enum class LogLevel { warn, info };

enum class Choice { automatic, on, off };

struct Settings {
    bool same_node = true;
    bool stats = false;
    LogLevel log = LogLevel::warn;
    Choice gpudirect = Choice::automatic;
    std::int64_t device_staging = std::int64_t{64} << 20;
    std::int64_t pinned_staging = std::int64_t{64} << 20;
    int stream_timeout = 0;  // in seconds; 0 for none
};

// Every setting's name, and its value as a user would write it.
std::vector<std::pair<std::string, std::string>> describe(const Settings& settings);

struct ParsedSettings {
    Settings settings;
    std::vector<std::string> warnings;
};

// Reads the UCXVMM_* entries of a null-terminated list of NAME=VALUE. Throws on a bad value.
ParsedSettings parse_settings(const char* const* environment);

// The settings of this process, read from its environment on the first call.
const Settings& settings();

}  // namespace ucxvmm
