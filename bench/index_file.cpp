#include "bench/index_file.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <limits>
#include <map>
#include <sstream>
#include <string_view>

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

std::vector<std::string> words_of(std::string line) {
    std::ranges::replace_if(
        line, [](char letter) { return letter == ',' || letter == ';' || letter == '"'; }, ' ');
    std::istringstream words(line.substr(0, comment_in(line)));
    return {std::istream_iterator<std::string>(words), {}};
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
    for (const std::string& line : lines_of(path)) {
        const std::string place = path + ":" + std::to_string(++number);
        const std::vector<std::string> words = words_of(line);
        if (words.empty()) {
            continue;
        }
        require(words.size() == 2, place + ": '" + split(line, '\r')[0] +
                                       "' is not 'displacement, length'; a comment starts with #");
        const int start = parse_number(words[0], 0, "a displacement in bytes, at " + place);
        const int length = parse_number(words[1], 0, "a length in bytes, at " + place);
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
