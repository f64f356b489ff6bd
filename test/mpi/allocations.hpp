// Watches the host memory that the library asks for on this thread, by operator new or mmap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kit {

class Allocations {
  public:
    // Lets `skip` of them succeed and fails the next. Those over `most_bytes` all fail.
    explicit Allocations(int skip = -1, std::size_t most_bytes = SIZE_MAX);
    Allocations(const Allocations&) = delete;
    Allocations& operator=(const Allocations&) = delete;
    ~Allocations();

    [[nodiscard]] bool failed() const { return failed_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    static bool refuse(std::size_t bytes);

  private:
    int skip_;
    std::size_t most_bytes_;
    bool failed_ = false;
    std::size_t bytes_ = 0;
};

}  // namespace kit
