// What the simulated driver offers beyond CUDA. Tests look these up by name, and so find out
// which driver they run on.
#pragma once

extern "C" {

// Lets `skip` calls of the named function succeed, then fails `count` of them. A count of 0 ends
// the failures. The name has no version suffix. "*" counts the calls of all functions
// together. CUDA_SIM_FAIL=name fails every call.
void cuSimFail(const char* call, int skip, int count);

// The first function that has been made to fail since cuSimFail last asked for failures, or "".
const char* cuSimFirstFailure();

// From now on each kernel and asynchronous copy begins this late.
void cuSimDelay(int microseconds);

// How often the named function has been called.
long cuSimCalls(const char* call);

// Goes up with each allocation, mapping, handle, stream or the like, and down with each release.
// What a reset destroys is not counted.
long cuSimObjects();

// What cuMemHostRegister has pinned at present.
long cuSimRegisteredBytes();
}
