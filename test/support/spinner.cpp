#include "test/support/spinner.hpp"

#include <atomic>

extern "C" const unsigned long long embedded_wait_for_flag[];  // NOLINT(modernize-avoid-c-arrays)

namespace kit {

Spinner::Spinner() {
    flag_.write({0, 0, 0, 0});
    void* flag = flag_.data();
    void* argument = &flag;
    check(cuLaunchKernel(load_kernel(embedded_wait_for_flag, "wait_for_flag"), 1, 1, 1, 1, 1, 1, 0,
                         nullptr, &argument, nullptr));
}

Spinner::~Spinner() {
    std::atomic_ref(*reinterpret_cast<std::uint32_t*>(flag_.data())) = 1;
    cuStreamSynchronize(nullptr);
}

}  // namespace kit
