#pragma once

#include <ucp/api/ucp.h>

#include <string>

#include "base/error.hpp"
#include "memory/mapping.hpp"

namespace ucxvmm::tools {

struct Finding {
    Status status;       // a fault
    std::string remark;  // otherwise, what was done
};

// Allocates memory of this kind on a device, and has it classified, copied, exported and
// registered.
Finding check_kind(memory::Kind kind, bool exportable, int device, ucp_context_h context);

}  // namespace ucxvmm::tools
