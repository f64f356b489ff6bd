#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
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

bool read_choice(const std::string& word, Choice& choice) {
    bool on = false;
    const bool is_switch = read_switch(word, on);
    choice = on ? Choice::on : Choice::off;
    choice = word == "auto" ? Choice::automatic : choice;
    return is_switch || word == "auto";
}

constexpr std::int64_t kLeastStaging = std::int64_t{8} << 20;

// K, M and G are powers of two, however they are spelled.
bool read_size(const std::string& word, std::int64_t& bytes) {
    const char* end = word.data() + word.size();
    const auto [rest, error] = std::from_chars(word.data(), end, bytes);
    std::string unit = normalise({rest, end});
    const std::size_t power = unit.empty() ? 0 : std::string_view("kmg").find(unit[0]) + 1;
    unit.erase(0, power > 0 ? 1 : 0);
    return error == std::errc{} && (unit.empty() || unit == "b" || (power > 0 && unit == "ib")) &&
           !__builtin_mul_overflow(bytes, std::int64_t{1} << (10 * power), &bytes);
}

bool read_seconds(const std::string& word, int& seconds) {
    const char* end = word.data() + word.size();
    const auto [rest, error] = std::from_chars(word.data(), end, seconds);
    const std::string unit = normalise({rest, end});
    return error == std::errc{} && seconds >= 0 && (unit.empty() || unit == "s");
}

std::string show_switch(bool value) {
    return value ? "on" : "off";
}

std::string show_size(std::int64_t bytes) {
    return bytes % (1 << 20) == 0 ? text(bytes >> 20, "M") : text(bytes);
}

struct Setting {
    std::string_view name;
    std::string_view accepted;
    bool (*read)(const std::string& word, Settings& settings);
    std::string (*show)(const Settings& settings);
};

constexpr std::string_view kSwitch = "on or off (also 1, 0, yes, no, true, false)";

constexpr std::array kSettings = {
    Setting{"UCXVMM_DEVICE_STAGING", "0, or a size of 8M or more, such as 64M or 1GiB",
            [](const std::string& word, Settings& to) {
                return read_size(word, to.device_staging) &&
                       (to.device_staging == 0 || to.device_staging >= kLeastStaging);
            },
            [](const Settings& of) { return show_size(of.device_staging); }},
    Setting{"UCXVMM_GPUDIRECT", "auto, on or off",
            [](const std::string& word, Settings& to) { return read_choice(word, to.gpudirect); },
            [](const Settings& of) {
                return of.gpudirect == Choice::automatic ? std::string("auto")
                                                         : show_switch(of.gpudirect == Choice::on);
            }},
    Setting{
        "UCXVMM_LOG", "warn or info",
        [](const std::string& word, Settings& to) { return read_level(word, to.log); },
        [](const Settings& of) { return std::string(of.log == LogLevel::info ? "info" : "warn"); }},
    Setting{"UCXVMM_PINNED_STAGING", "a size of 8M or more, such as 64M or 1GiB",
            [](const std::string& word, Settings& to) {
                return read_size(word, to.pinned_staging) && to.pinned_staging >= kLeastStaging;
            },
            [](const Settings& of) { return show_size(of.pinned_staging); }},
    Setting{"UCXVMM_SAME_NODE", kSwitch,
            [](const std::string& word, Settings& to) { return read_switch(word, to.same_node); },
            [](const Settings& of) { return show_switch(of.same_node); }},
    Setting{"UCXVMM_STATS", kSwitch,
            [](const std::string& word, Settings& to) { return read_switch(word, to.stats); },
            [](const Settings& of) { return show_switch(of.stats); }},
    Setting{
        "UCXVMM_STREAM_TIMEOUT", "a whole number of seconds, such as 60 or 60s, or 0 for none",
        [](const std::string& word, Settings& to) { return read_seconds(word, to.stream_timeout); },
        [](const Settings& of) { return text(of.stream_timeout); }},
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

std::vector<std::pair<std::string, std::string>> describe(const Settings& settings) {
    std::vector<std::pair<std::string, std::string>> all;
    all.reserve(kSettings.size());
    for (const Setting& setting : kSettings) {
        all.emplace_back(setting.name, setting.show(settings));
    }
    return all;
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
