#include "test/support/spinner.hpp"

#include <atomic>

extern "C" const unsigned long long embedded_wait_for_flag[];  // NOLINT(modernize-avoid-c-arrays)

namespace kit {

Spinner::Spinner(bool on_default_stream) {
    if (!on_default_stream) {
        check(cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, 0));
    }
    flag_.write({0, 0, 0, 0});
    void* flag = flag_.data();
    void* argument = &flag;
    check(cuLaunchKernel(load_kernel(embedded_wait_for_flag, "wait_for_flag"), 1, 1, 1, 1, 1, 1, 0,
                         stream_, &argument, nullptr));
}

Spinner::~Spinner() {
    std::atomic_ref(*reinterpret_cast<std::uint32_t*>(flag_.data())) = 1;
    cuStreamSynchronize(stream_);
    if (stream_ != nullptr) {
        cuStreamDestroy(stream_);
    }
}

}  // namespace kit
