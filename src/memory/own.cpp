#include "memory/own.hpp"

#include <fstream>
#include <sstream>
#include <string>

namespace ucxvmm::memory {

OwnMemory::OwnMemory() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        layout::Range range;
        std::string name;
        char dash = 0;
        std::istringstream(line) >> std::hex >> range.begin >> dash >> range.end >> name >> name >>
            name >> name >> name;
        if (name == "[heap]") {
            heap_begin_ = std::min(heap_begin_, range.begin);
        } else if (name == "[stack]") {
            stack_ = range;
        }
    }
}

}  // namespace ucxvmm::memory
