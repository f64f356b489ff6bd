#pragma once

#include <functional>

namespace kit {

// Runs the tests, and prints a line of PASS, FAIL or SKIP for each, which test/run counts. Only
// the speaker prints them. `anyone_failed` is called by every process after every test.
int run_tests(bool speaker, const std::function<bool(bool)>& anyone_failed);

}  // namespace kit
