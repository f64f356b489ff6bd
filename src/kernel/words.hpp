// Loads and stores of a kernel's words. This and the other kernel code compiles for the host too,
// where tests run it with their own Memory.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define UCXVMM_KERNEL_CODE __device__ __forceinline__
#define UCXVMM_UNROLL _Pragma("unroll")
#else
#define UCXVMM_KERNEL_CODE inline
#define UCXVMM_UNROLL
#endif

namespace ucxvmm::kernel {

struct alignas(16) Word16 {
    std::uint64_t low;
    std::uint64_t high;
};

// Calls function<Word>() with the type of that many bytes.
template <class Function>
UCXVMM_KERNEL_CODE void with_word(std::uint32_t bytes, Function function) {
    if (bytes == 16) {
        function.template operator()<Word16>();
    } else if (bytes == 8) {
        function.template operator()<std::uint64_t>();
    } else if (bytes == 4) {
        function.template operator()<std::uint32_t>();
    } else if (bytes == 2) {
        function.template operator()<std::uint16_t>();
    } else {
        function.template operator()<std::uint8_t>();
    }
}

// A word of 16 bytes at any address is up to four leading bytes, three aligned words of 4, and the
// rest of the four bytes. No byte beside it is touched: those may belong to no allocation, or to
// another writer.
UCXVMM_KERNEL_CODE std::uint32_t lead_at(std::int64_t address) {
    return 4 - static_cast<std::uint32_t>(address) % 4;
}

struct Pieces {
    std::uint32_t edges[4];   // NOLINT(modernize-avoid-c-arrays): std::array is not device code
    std::uint32_t middle[3];  // NOLINT(modernize-avoid-c-arrays)
};

template <class Memory>
UCXVMM_KERNEL_CODE Pieces load_pieces(const Memory& memory, std::int64_t address) {
    const std::uint32_t lead = lead_at(address);
    Pieces pieces{};
    UCXVMM_UNROLL
    for (std::uint32_t i = 0; i < 4; ++i) {
        pieces.edges[i] = memory.template load<std::uint8_t>(address + (i < lead ? i : i + 12));
    }
    UCXVMM_UNROLL
    for (std::int64_t i = 0; i < 3; ++i) {
        pieces.middle[i] = memory.template load<std::uint32_t>(address + lead + 4 * i);
    }
    return pieces;
}

// `address` is where the pieces came from.
UCXVMM_KERNEL_CODE Word16 join(const Pieces& pieces, std::int64_t address) {
    const auto& [edges, middle] = pieces;
    const std::uint32_t bits = 8 * lead_at(address);
    const std::uint64_t ends = edges[0] | edges[1] << 8U | edges[2] << 16U | edges[3] << 24U;
    const std::uint64_t front = middle[0] | std::uint64_t{middle[1]} << 32U;
    const std::uint64_t back = middle[2] | (ends >> bits) << 32U;
    return {(ends & ~(~std::uint64_t{0} << bits)) | front << bits,
            front >> (64 - bits) | back << bits};
}

template <class Memory>
UCXVMM_KERNEL_CODE void store_skewed(const Memory& memory, std::int64_t address, Word16 word) {
    if (address % 16 == 0) {
        return memory.store(address, word);
    }
    if (address % 8 == 0) {
        memory.store(address, word.low);
        return memory.store(address + 8, word.high);
    }
    const std::uint32_t lead = lead_at(address);
    const std::uint32_t bits = 8 * lead;
    const std::uint64_t front = word.low >> bits | word.high << (64 - bits);
    memory.store(address + lead, static_cast<std::uint32_t>(front));
    memory.store(address + lead + 4, static_cast<std::uint32_t>(front >> 32U));
    memory.store(address + lead + 8, static_cast<std::uint32_t>(word.high >> bits));
    if (lead == 4) {
        return memory.store(address, static_cast<std::uint32_t>(word.low));
    }
    UCXVMM_UNROLL
    for (std::uint32_t i = 0; i < 4; ++i) {
        memory.store(
            address + (i < lead ? i : i + 12),
            static_cast<std::uint8_t>((i < lead ? word.low : word.high >> 32U) >> (8 * i)));
    }
}

}  // namespace ucxvmm::kernel
