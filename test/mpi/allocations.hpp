// Watches the host memory that the library asks for on this thread, by operator new or mmap.
#pragma once

#include <cstddef>

namespace kit {

class Allocations {
  public:
    enum class Lack {
        brief,   // lets `skip` of them succeed, and fails only the next
        lasting  // counts only those over 64 KiB, and fails all of them after the first `skip`
    };

    explicit Allocations(int skip = -1, Lack lack = Lack::brief);
    Allocations(const Allocations&) = delete;
    Allocations& operator=(const Allocations&) = delete;
    ~Allocations();

    [[nodiscard]] bool failed() const { return failed_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    static bool refuse(std::size_t bytes);

  private:
    int skip_;
    Lack lack_;
    bool failed_ = false;
    std::size_t bytes_ = 0;
};

}  // namespace kit
