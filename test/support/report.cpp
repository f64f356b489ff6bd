#include "test/support/report.hpp"

#include <fnmatch.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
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

bool some_test_matches(const std::string& pattern) {
    const testing::UnitTest& all = *testing::UnitTest::GetInstance();
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
        const testing::TestSuite& suite = *all.GetTestSuite(i);
        for (int j = 0; j < suite.total_test_count(); ++j) {
            const std::string name = std::string(suite.name()) + "." + suite.GetTestInfo(j)->name();
            if (suite.GetTestInfo(j)->should_run() &&
                fnmatch(pattern.c_str(), name.c_str(), 0) == 0) {
                return true;
            }
        }
    }
    return false;
}

// A pattern of the filter that chooses nothing, as after a test has been renamed.
std::string unmatched_pattern() {
    const std::string filter = GTEST_FLAG_GET(filter);
    if (GTEST_FLAG_GET(list_tests) || !some_test_matches("*")) {
        return GTEST_FLAG_GET(list_tests) ? "" : filter;
    }
    std::istringstream patterns(filter.substr(0, filter.find('-')));
    for (std::string pattern; std::getline(patterns, pattern, ':');) {
        if (!some_test_matches(pattern)) {
            return pattern;
        }
    }
    return "";
}

}  // namespace

int run_tests(bool speaker, const std::function<bool(bool)>& anyone_failed) {
    setenv("RC_PARAMS", "seed=1 max_success=300", 0);
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new Reporter(speaker, anyone_failed));
    const int status = RUN_ALL_TESTS();
    const std::string unmatched = unmatched_pattern();
    if (!unmatched.empty() && speaker) {
        std::cout << "FAIL no test matches the filter '" + unmatched + "'\n" << std::flush;
    }
    return unmatched.empty() ? status : 1;
}

}  // namespace kit
