// OSU's index files: a displacement and a length on each line, in bytes.
#pragma once

#include <string>
#include <vector>

namespace bench {

struct Index {
    std::vector<int> displacements;
    std::vector<int> lengths;
    int span = 0;  // from 0 to the end of the last block
};

// Throws std::invalid_argument, naming the file and the line.
Index read_index(const std::string& path);

}  // namespace bench
