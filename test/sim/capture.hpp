// Stream capture, only as far as other calls can spoil one. No work is recorded.
#pragma once

#include <string_view>

namespace sim {

// If the call is not allowed beside a capture that is under way, spoils that and throws.
void check_against_captures(std::string_view call);

}  // namespace sim
