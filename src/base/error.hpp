#pragma once

#include <cstdint>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>

namespace ucxvmm {

// In the order of ucxvmm_code.
enum class Code : std::uint8_t {
    ok,
    argument,
    buffer,
    type,
    truncated,
    memory,
    cuda,
    transport,
    unsupported,
    internal
};

// Prints as 0x1234.
struct Hex {
    std::int64_t value;
};

inline std::ostream& operator<<(std::ostream& out, Hex hex) {
    return out << "0x" << std::hex << hex.value << std::dec;
}

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string text(const Parts&... parts) {
    std::ostringstream out;
    (out << ... << parts);
    return out.str();
}

class Error : public std::runtime_error {
  public:
    template <class... Parts>
    explicit Error(Code code, const Parts&... parts)
        : std::runtime_error(text(parts...)), code_(code) {}

    [[nodiscard]] Code code() const { return code_; }

  private:
    Code code_;
};

// How something ended, for where an exception cannot go: into C, to a peer, or to a later call.
struct Status {
    Code code = Code::ok;
    std::string cause;

    [[nodiscard]] bool ok() const { return code == Code::ok; }

    void keep_first(const Status& other) {
        if (ok() && !other.ok()) {
            *this = other;
        }
    }

    void throw_if_failed() const {
        if (!ok()) {
            throw Error(code, cause);
        }
    }
};

[[noreturn]] void end_process(const char* cause) noexcept;

// A message that is half announced cannot be taken back. So in an MPI job, an allocation that fails
// ends the process, unless it is made through if_memory_allows().
void end_when_out_of_memory(bool ends);

// For an allocation that may be very large, and whose failure leaves nothing half done.
template <class Function>
auto if_memory_allows(const char* purpose, Function function) {
    try {
        return function();
    } catch (const std::bad_alloc&) {
        throw Error(Code::memory, "out of memory for ", purpose);
    }
}

// Of the exception that is being handled.
[[gnu::cold]] Status current_failure() noexcept;

template <class Function>
Status attempt(Function&& function) noexcept {
    try {
        function();
        return {};
    } catch (...) {
        return current_failure();
    }
}

}  // namespace ucxvmm
