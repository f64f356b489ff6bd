#include "base/error.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace ucxvmm {
namespace {

constinit std::atomic<bool> ends_when_out_of_memory = false;

}  // namespace

void end_process(const char* cause) noexcept {
    (void)std::fprintf(stderr, "ucxvmm: %s\n", cause);
    std::abort();
}

void end_when_out_of_memory(bool ends) {
    ends_when_out_of_memory = ends;
}

Status current_failure() noexcept {
    try {
        try {
            throw;
        } catch (const Error& error) {
            return {error.code(), error.what()};
        } catch (const std::bad_alloc&) {
            throw;
        } catch (const std::exception& error) {
            return {Code::internal, error.what()};
        }
    } catch (const std::bad_alloc&) {
        if (ends_when_out_of_memory) {
            end_process("the host is out of memory");
        }
        return {Code::memory, "out of memory"};
    }
}

}  // namespace ucxvmm
