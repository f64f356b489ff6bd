#include <gtest/gtest.h>

#include "test/support/gpu.hpp"
#include "test/support/report.hpp"

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    kit::use_gpu(0);
    return kit::run_tests(true, [](bool failed) { return failed; });
}
