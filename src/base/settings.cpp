#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "base/error.hpp"
#include "base/log.hpp"

namespace ucxvmm {
namespace {

std::string normalise(std::string_view value) {
    constexpr std::string_view blanks = " \t\r\n";
    const auto first = value.find_first_not_of(blanks);
    if (first == std::string_view::npos) {
        return {};
    }
    std::string word(value.substr(first, value.find_last_not_of(blanks) - first + 1));
    std::transform(word.begin(), word.end(), word.begin(),
                   [](unsigned char letter) { return std::tolower(letter); });
    return word;
}

bool read_switch(const std::string& word, bool& value) {
    value = word == "1" || word == "on" || word == "yes" || word == "y" || word == "true";
    return value || word == "0" || word == "off" || word == "no" || word == "n" || word == "false";
}

bool read_level(const std::string& word, LogLevel& level) {
    level = word == "info" ? LogLevel::info : LogLevel::warn;
    return word == "info" || word == "warn";
}

struct Setting {
    std::string_view name;
    std::string_view accepted;
    bool (*read)(const std::string& word, Settings& settings);
};

constexpr std::string_view kSwitch = "on or off (also 1, 0, yes, no, true, false)";

constexpr std::array kSettings = {
    Setting{"UCXVMM_LOG", "warn or info",
            [](const std::string& word, Settings& to) { return read_level(word, to.log); }},
    Setting{"UCXVMM_SAME_NODE", kSwitch,
            [](const std::string& word, Settings& to) { return read_switch(word, to.same_node); }},
    Setting{"UCXVMM_STATS", kSwitch,
            [](const std::string& word, Settings& to) { return read_switch(word, to.stats); }},
};

std::string unknown_name(std::string_view name) {
    std::string warning = text(name, " is not a setting and is ignored; the settings are");
    for (const Setting& setting : kSettings) {
        warning += text(' ', setting.name);
    }
    return warning;
}

}  // namespace

ParsedSettings parse_settings(const char* const* environment) {
    ParsedSettings parsed;
    for (; *environment != nullptr; ++environment) {
        const std::string_view entry = *environment;
        const auto equals = entry.find('=');
        if (!entry.starts_with("UCXVMM_") || equals == std::string_view::npos) {
            continue;
        }
        const std::string_view name = entry.substr(0, equals);
        const auto* setting = std::find_if(kSettings.begin(), kSettings.end(),
                                           [&](const Setting& one) { return one.name == name; });
        const std::string word = normalise(entry.substr(equals + 1));
        if (setting == kSettings.end()) {
            parsed.warnings.push_back(unknown_name(name));
        } else if (!word.empty() && !setting->read(word, parsed.settings)) {
            throw Error(Code::argument, entry, " is not understood; use ", setting->accepted);
        }
    }
    return parsed;
}

const Settings& settings() {
    static const Settings current = [] {
        const ParsedSettings parsed = parse_settings(environ);
        for (const std::string& warning : parsed.warnings) {
            print_line(warning);
        }
        return parsed.settings;
    }();
    return current;
}

}  // namespace ucxvmm
