#include "test/support/report.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <string>

namespace kit {
namespace {

class Reporter : public testing::EmptyTestEventListener {
  public:
    Reporter(bool speaker, const std::function<bool(bool)>& anyone_failed)
        : speaker_(speaker), anyone_failed_(anyone_failed) {}

    void OnTestStart(const testing::TestInfo& test) override {
        name_ = std::string(test.test_suite_name()) + "." + test.name();
        if (speaker_) {
            std::cout << "START " + name_ + "\n" << std::flush;
        }
    }

    void OnTestPartResult(const testing::TestPartResult& part) override {
        if (part.skipped()) {
            reason_ = part.message();
        } else if (part.failed()) {
            std::cout << part << std::endl;
        }
    }

    void OnTestEnd(const testing::TestInfo& test) override {
        const bool failed = anyone_failed_(test.result()->Failed());
        const bool skipped = !failed && test.result()->Skipped();
        if (speaker_ && skipped) {
            std::cout << "SKIP " + name_ + ": " + reason_ + "\n" << std::flush;
        } else if (speaker_) {
            std::cout << (failed ? "FAIL " : "PASS ") + name_ + " (" +
                             std::to_string(test.result()->elapsed_time()) + " ms)\n"
                      << std::flush;
        }
    }

  private:
    bool speaker_;
    const std::function<bool(bool)>& anyone_failed_;
    std::string name_;
    std::string reason_;
};

}  // namespace

int run_tests(bool speaker, const std::function<bool(bool)>& anyone_failed) {
    setenv("RC_PARAMS", "seed=1 max_success=300", 0);
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new Reporter(speaker, anyone_failed));
    return RUN_ALL_TESTS();
}

}  // namespace kit
