#include <gtest/gtest.h>

#include "cuda/release.hpp"
#include "test/support/gpu.hpp"
#include "test/support/report.hpp"

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    kit::use_gpu(0);
    const int status = kit::run_tests(true, [](bool failed) { return failed; });
    ucxvmm::cuda::finish_releases();
    return status;
}
