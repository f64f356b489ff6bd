#include "test/support/draw.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace kit {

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
