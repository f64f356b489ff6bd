// What the simulated driver offers beyond CUDA. Tests look these up by name, and so find out
// which driver they run on.
#pragma once

extern "C" {

// Lets `skip` calls of the named function succeed, then fails `count` of them. A count of 0 ends
// the failures. The name has no version suffix. CUDA_SIM_FAIL=name fails every call.
void cuSimFail(const char* call, int skip, int count);
}
