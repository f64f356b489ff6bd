// The matcher, against MPI's rule written as two plain queues.
#include "link/matching.hpp"

#include <list>

#include "test/support/checks.hpp"
#include "test/support/draw.hpp"

namespace ucxvmm::link {
namespace {

// The low byte is the tag, the next the source, and the next is ignored, as MPICH's error bits are.
constexpr std::uint64_t kExact = ~std::uint64_t{0xff0000};

class Both {
  public:
    bool receive(std::uint64_t tag, std::uint64_t mask) {
        const auto oldest = std::ranges::find_if(
            messages_, [&](const Unexpected& one) { return ((one.tag ^ tag) & mask) == 0; });
        Unexpected* found = matcher_.find_message(tag, mask);
        if (found != (oldest == messages_.end() ? nullptr : &*oldest)) {
            return false;
        }
        if (found != nullptr) {
            matcher_.remove(*found);
            messages_.erase(oldest);
        } else {
            matcher_.post(receives_.emplace_back(Posted{{}, tag, mask}));
        }
        return true;
    }

    bool arrive(std::uint64_t tag) {
        const auto oldest = std::ranges::find_if(
            receives_, [&](const Posted& one) { return ((one.tag ^ tag) & one.mask) == 0; });
        const Posted* found = matcher_.take_receive(tag);
        if (found != (oldest == receives_.end() ? nullptr : &*oldest)) {
            return false;
        }
        if (found != nullptr) {
            receives_.erase(oldest);
        } else {
            matcher_.keep(messages_.emplace_back(Unexpected{{}, {}, tag}));
        }
        return true;
    }

    void cancel_oldest() {
        if (!receives_.empty()) {
            matcher_.remove(receives_.front());
            receives_.pop_front();
        }
    }

  private:
    Matcher matcher_{kExact};
    std::list<Posted> receives_;
    std::list<Unexpected> messages_;
};

// One side runs so far ahead that its table must grow, and then the other.
TEST(Matching, TakesTheOldestThatFits) {
    for (unsigned seed = 0; seed < 20; ++seed) {
        const kit::Draw draw = kit::seeded(seed);
        const auto bits = [&](int most) { return static_cast<std::uint64_t>(draw(0, most)); };
        const int tags = seed % 2 == 0 ? 3 : 200;
        Both both;
        for (int step = 0; step < 3000; ++step) {
            const std::uint64_t tag = bits(tags) | bits(2) << 8U;
            const std::uint64_t wild = (bits(9) == 0 ? 0xffU : 0) | (bits(9) == 0 ? 0xff00U : 0);
            const bool receives = draw(0, 9) < (step / 750 % 3 == 0 ? 9 : 1);
            ASSERT_TRUE(receives ? both.receive(tag, kExact & ~wild)
                                 : both.arrive(tag | bits(1) << 16U))
                << "seed " << seed << ", step " << step;
            if (bits(50) == 0) {
                both.cancel_oldest();
            }
        }
    }
}

}  // namespace
}  // namespace ucxvmm::link
