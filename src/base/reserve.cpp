#include "base/reserve.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace ucxvmm {
namespace {

constexpr std::size_t kReserveBytes = std::size_t{16} << 20;
// What malloc takes from the system at once when its heap cannot grow in place.
constexpr std::size_t kStep = std::size_t{1} << 20;
constexpr std::size_t kSmallBytes = std::size_t{64} << 10;
constexpr std::size_t kKeptForSmall = kReserveBytes / 2;

// The pages are never touched. They count against limits and strict overcommit, which is where
// malloc can fail, but take no RAM.
struct Reserve {
    std::mutex mutex;
    std::byte* pages = nullptr;
    std::atomic<std::size_t> left;
};

constinit Reserve reserve;

}  // namespace

void stock_reserve() noexcept {
    if (reserve.left.load(std::memory_order_relaxed) == kReserveBytes) {
        return;
    }
    const std::lock_guard lock(reserve.mutex);
    void* fresh =
        mmap(nullptr, kReserveBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) {
        return;
    }
    if (reserve.left > 0) {
        munmap(reserve.pages, reserve.left);
    }
    reserve.pages = static_cast<std::byte*>(fresh);
    reserve.left = kReserveBytes;
}

bool draw_on_reserve(std::size_t bytes) noexcept {
    const std::lock_guard lock(reserve.mutex);
    const std::size_t steps = bytes / kStep + 1;
    const std::size_t kept = bytes <= kSmallBytes ? 0 : kKeptForSmall;
    if (steps <= reserve.left / kStep && reserve.left - steps * kStep >= kept) {
        reserve.left -= steps * kStep;
        munmap(reserve.pages + reserve.left, steps * kStep);
        return true;
    }
    if (reserve.pages != nullptr && bytes <= kSmallBytes) {
        (void)std::fputs("ucxvmm: the host is out of memory, and the reserve is used up\n", stderr);
        std::abort();
    }
    return false;
}

}  // namespace ucxvmm
