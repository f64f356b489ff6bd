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

// Memory in which a Word16 may lie at any address. No byte beside it is touched: those may belong
// to no allocation, or to another writer.
template <class Memory>
struct Skewed {
    const Memory& memory;

    template <class Word>
    [[nodiscard]] UCXVMM_KERNEL_CODE Word16 load(std::int64_t address) const {
        if (address % 16 == 0) {
            return memory.template load<Word16>(address);
        }
        if (address % 8 == 0) {
            return {memory.template load<std::uint64_t>(address),
                    memory.template load<std::uint64_t>(address + 8)};
        }
        // Up to four bytes lead to three aligned words, and the rest of the four follow them.
        const auto lead = static_cast<std::uint32_t>(4 - address % 4);
        std::uint64_t edges = 0;
        if (lead == 4) {
            edges = memory.template load<std::uint32_t>(address);
        } else {
            UCXVMM_UNROLL
            for (std::uint32_t i = 0; i < 4; ++i) {
                edges |= std::uint32_t{memory.template load<std::uint8_t>(address +
                                                                          (i < lead ? i : i + 12))}
                         << (8 * i);
            }
        }
        const auto middle = [&](std::uint32_t at) {
            return std::uint64_t{memory.template load<std::uint32_t>(address + lead + at)};
        };
        const std::uint32_t bits = 8 * lead;
        const std::uint64_t front = middle(0) | middle(4) << 32U;
        const std::uint64_t back = middle(8) | (edges >> bits) << 32U;
        return {(edges & ~(~std::uint64_t{0} << bits)) | front << bits,
                front >> (64 - bits) | back << bits};
    }

    UCXVMM_KERNEL_CODE void store(std::int64_t address, Word16 word) const {
        if (address % 16 == 0) {
            return memory.store(address, word);
        }
        if (address % 8 == 0) {
            memory.store(address, word.low);
            return memory.store(address + 8, word.high);
        }
        const auto lead = static_cast<std::uint32_t>(4 - address % 4);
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
};

}  // namespace ucxvmm::kernel
