#include <gtest/gtest.h>

#include <cstdlib>

#include "test/support/gpu.hpp"
#include "test/support/report.hpp"

int main(int argc, char** argv) {
    setenv("UCXVMM_SAME_NODE", "off", 1);
    setenv("UCXVMM_STATS", "on", 1);
    testing::InitGoogleTest(&argc, argv);
    kit::use_gpu(0);
    return kit::run_tests(true, [](bool failed) { return failed; });
}
