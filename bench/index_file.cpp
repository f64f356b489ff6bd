#include "bench/index_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <limits>
#include <map>
#include <sstream>
#include <string_view>
#include <utility>

#include "bench/program.hpp"

namespace bench {
namespace {

std::vector<std::string> lines_of(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), "cannot open the index file '" + path + "'");
    std::ostringstream contents;
    contents << file.rdbuf();
    std::string text = contents.str();
    require(text.find('\0') == std::string::npos, path + " is not plain text; save it as UTF-8");
    if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
        text.starts_with(kByteOrderMark)) {
        text.erase(0, kByteOrderMark.size());
    }
    return split(text, text.find('\n') == std::string::npos ? '\r' : '\n');
}

// A spreadsheet's error in place of a number must not pass for a comment.
std::size_t comment_in(std::string_view line) {
    const std::size_t mark = line.find('#');
    const auto is_there = [&](std::string_view error) {
        return mark != std::string_view::npos && line.substr(mark).starts_with(error);
    };
    constexpr std::array kErrors{"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                 "#NUM!",   "#REF!", "#VALUE!"};
    return std::ranges::any_of(kErrors, is_there) ? std::string_view::npos : mark;
}

// Blanks separate only where nothing else does, and what is in quotes is one field. Empty fields at
// the end, which a spreadsheet adds, are left out.
std::vector<std::string> fields_of(const std::string& line) {
    const std::string data = line.substr(0, comment_in(line));
    constexpr std::string_view kBlanks = " \t\r\v\f";
    std::string unquoted = data;
    bool quoted = false;
    for (char& letter : unquoted) {
        quoted = quoted != (letter == '"');
        letter = quoted ? '"' : letter;
    }
    const auto has = [&](char letter) { return unquoted.find(letter) != std::string::npos; };
    const std::string_view separators = has(';') ? ";" : has(',') ? "," : kBlanks;
    std::vector<std::string> fields;
    for (std::size_t begin = 0, end = 0; begin <= data.size(); begin = end + 1) {
        end = std::min(unquoted.find_first_of(separators, begin), data.size());
        std::string field = data.substr(begin, end - begin);
        std::erase(field, '"');
        field.erase(field.find_last_not_of(kBlanks) + 1);
        field.erase(0, field.find_first_not_of(kBlanks));
        if (!field.empty() || separators != kBlanks) {
            fields.push_back(std::move(field));
        }
    }
    while (!fields.empty() && fields.back().empty()) {
        fields.pop_back();
    }
    return fields;
}

bool is_header(const std::vector<std::string>& fields) {
    return std::ranges::all_of(fields, [](const std::string& field) {
        const auto first = static_cast<unsigned char>(field[0]);
        return std::isalpha(first) != 0 || first > 127;
    });
}

std::string fault_in(const std::vector<std::string>& fields) {
    if (std::ranges::count(fields, "") > 0) {
        return "a field is empty";
    }
    return "it has " + std::to_string(fields.size()) + (fields.size() == 1 ? " field" : " fields") +
           ". Numbers take no thousands separator, and a comment starts with #";
}

}  // namespace

Index read_index(const std::string& path) {
    struct Taken {
        int start;
        int line;
    };
    std::map<int, Taken> by_end;
    Index index;
    int number = 0;
    bool first_row = true;
    for (const std::string& line : lines_of(path)) {
        const std::string place = path + ":" + std::to_string(++number);
        const std::vector<std::string> fields = fields_of(line);
        if (fields.empty() || (std::exchange(first_row, false) && is_header(fields))) {
            continue;
        }
        require(fields.size() == 2 && !fields[0].empty(),
                place + ": '" + split(line, '\r')[0] +
                    "' is not 'displacement, length': " + fault_in(fields));
        const int start = parse_number(fields[0], 0, "a displacement in bytes, at " + place);
        const int length = parse_number(fields[1], 0, "a length in bytes, at " + place);
        require(length <= std::numeric_limits<int>::max() - start,
                place + ": the block ends beyond 2 GiB");
        if (length == 0) {
            continue;
        }
        // MPI may not receive into such a type.
        if (const auto next = by_end.upper_bound(start); next != by_end.end()) {
            require(
                next->second.start >= start + length,
                place + ": the block overlaps that of line " + std::to_string(next->second.line));
        }
        by_end[start + length] = {start, number};
        index.displacements.push_back(start);
        index.lengths.push_back(length);
    }
    require(!by_end.empty(), "the index file '" + path + "' has no blocks");
    index.span = by_end.rbegin()->first;
    return index;
}

}  // namespace bench
