#include "base/spare_blocks.hpp"

#include <thread>

#include "test/support/checks.hpp"

namespace ucxvmm {
namespace {

// Returns how many bytes the thread was allowed to keep.
std::size_t keep_all(std::size_t bytes) {
    for (std::size_t kept = 0;; kept += bytes) {
        if (void* block = ::operator new(bytes); !keep_spare_block(block, bytes)) {
            ::operator delete(block);
            return kept;
        }
    }
}

TEST(SpareBlocks, AreBoundedKeptApartBySizeAndGoWithTheirThread) {
    const std::int64_t before = kit::heap_bytes();
    std::thread([] {
        EXPECT_EQ(keep_all(12), 0);
        const std::size_t kept = keep_all(64);
        EXPECT_LE(kept, 1 << 20);
        EXPECT_EQ(take_spare_block(72), nullptr);
        void* block = take_spare_block(64);
        EXPECT_EQ(block != nullptr, kept > 0);
        ::operator delete(block);
    }).join();
    EXPECT_EQ(take_spare_block(64), nullptr);
    EXPECT_LT(kit::heap_bytes() - before, 1 << 18);
}

}  // namespace
}  // namespace ucxvmm
