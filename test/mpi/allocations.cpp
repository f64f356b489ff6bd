#include "test/mpi/allocations.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <new>
#include <span>
#include <string_view>

namespace kit {
namespace {

thread_local Allocations* watching = nullptr;

// Directly, or through the C++ runtime.
bool asked_by_the_library() {
    std::array<void*, 16> frames{};
    const auto count = static_cast<std::size_t>(backtrace(frames.data(), frames.size()));
    for (void* frame : std::span(frames).first(count)) {
        Dl_info found{};
        const std::string_view file = dladdr(frame, &found) != 0 ? found.dli_fname : "";
        const auto is = [&](std::string_view part) {
            return file.rfind(part) != std::string_view::npos;
        };
        if (is(".so") && !is("/libstdc++.so") && !is("san.so")) {
            return is("/libucxvmm.so");
        }
    }
    return false;
}

}  // namespace

Allocations::Allocations(int skip, Lack lack) : skip_(skip), lack_(lack) {
    asked_by_the_library();  // the first backtrace loads a library
    watching = this;
}

Allocations::~Allocations() {
    watching = nullptr;
}

bool Allocations::refuse(std::size_t bytes) {
    if (watching == nullptr ||
        (watching->lack_ == Lack::brief ? watching->failed_ : bytes <= (64U << 10U)) ||
        !asked_by_the_library()) {
        return false;
    }
    watching->bytes_ += bytes;
    watching->failed_ = watching->failed_ || watching->skip_-- == 0;
    return watching->failed_;
}

}  // namespace kit

// NOLINTNEXTLINE(misc-new-delete-overloads): the memory is that of the runtime, or of a sanitizer
void* operator new(std::size_t bytes) {
    static const auto next = reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
    if (kit::Allocations::refuse(bytes)) {
        throw std::bad_alloc();
    }
    return next(bytes);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved
void* mmap(void* address, std::size_t bytes, int access, int flags, int file,
           off_t offset) noexcept {
    if (kit::Allocations::refuse(bytes)) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    return mmap64(address, bytes, access, flags, file, offset);
}
