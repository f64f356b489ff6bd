#include "test/support/draw.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <memory>
#include <random>

namespace kit {

Draw seeded(unsigned seed) {
    return [engine = std::make_shared<std::mt19937>(seed)](int low, int high) {
        return low + static_cast<int>((*engine)() % static_cast<unsigned>(high - low + 1));
    };
}

void for_all(const std::function<std::string(const Draw&)>& property) {
    const Draw draw = [](int low, int high) {
        return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
    };
    EXPECT_TRUE(rc::check([&] {
        if (const std::string fault = property(draw); !fault.empty()) {
            RC_FAIL(fault);
        }
    }));
}

}  // namespace kit
