// Spins until the host sets a word of pinned memory.
extern "C" __global__ void wait_for_flag(const volatile unsigned* flag) {
    while (*flag == 0) {
    }
}
