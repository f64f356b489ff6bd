#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "cuda/driver.hpp"
#include "exec/ticket.hpp"

namespace ucxvmm::exec {

// Copies tables to the device, for the next launch on a stream. CUDA does not promise that an
// asynchronous copy has read pageable memory when it returns, so that launch must keep the sources.
struct Uploader {
    // Needs a current context.
    template <class T>
    void upload(CUdeviceptr to, std::vector<T> values) {
        const auto source = std::make_shared<const std::vector<T>>(std::move(values));
        sources.push_back(source);
        UCXVMM_CUDA(cuMemcpyHtoDAsync, to, source->data(), source->size() * sizeof(T), stream);
    }

    CUstream stream = nullptr;
    std::vector<Hold> sources;
};

}  // namespace ucxvmm::exec
