// The frame of every entry point: counting, failure on request, and errors as exceptions.
#pragma once

#include <cuda.h>

#include <string_view>

namespace sim {

struct Failure {
    CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) {
        throw Failure{otherwise};
    }
}

// Throws if the driver is not initialised, or if this call is to fail. One that gives something
// back still does so, or every such fault would be a leak: for it, this returns the failure.
CUresult enter(std::string_view function);
void count_objects(std::string_view function);

void mark_initialised();

template <class Body>
CUresult call(std::string_view function, Body body) {
    try {
        const CUresult result = enter(function);
        body();
        count_objects(function);
        return result;
    } catch (const Failure& failure) {
        return failure.result;
    }
}

// State that must outlast the threads that the program leaves running at exit.
template <class T>
T& forever() {
    static auto* const instance = new T;
    return *instance;
}

}  // namespace sim
