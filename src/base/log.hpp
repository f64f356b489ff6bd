#pragma once

#include <string>

namespace ucxvmm {

// Writes one line to standard error in a single call, so that ranks do not mix their lines.
void print_line(const std::string& line);

// Prints each distinct warning once.
void warn_once(const std::string& warning);

// Under UCXVMM_LOG=info, prints each distinct explanation once.
void explain_once(const std::string& explanation);

// Takes the place of standard error, and gets every explanation each time.
using LogReader = void (*)(const char* line, bool is_explanation);
void divert_log(LogReader reader);

}  // namespace ucxvmm
