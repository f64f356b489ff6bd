// MPI's predefined operations on 16 bytes of numbers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernel/job.hpp"
#include "kernel/words.hpp"

namespace ucxvmm::kernel {

template <class Real>
struct Complex {
    Real real;
    Real imaginary;
};

template <class Value, class Index>
struct Located {
    Value value;
    Index index;
};

template <class T, class Function>
UCXVMM_KERNEL_CODE Word16 each_lane(Word16 a, Word16 b, Function function) {
    constexpr int kLanes = sizeof(Word16) / sizeof(T);
    T left[kLanes];   // NOLINT(modernize-avoid-c-arrays): std::array is not device code
    T right[kLanes];  // NOLINT(modernize-avoid-c-arrays)
    std::memcpy(left, &a, sizeof(a));
    std::memcpy(right, &b, sizeof(b));
    UCXVMM_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
        left[lane] = static_cast<T>(function(left[lane], right[lane]));
    }
    std::memcpy(&a, left, sizeof(a));
    return a;
}

template <class T>
UCXVMM_KERNEL_CODE bool beats(bool by_being_greater, T x, T y) {
    return by_being_greater ? x > y : x < y;
}

// Where neither is the greater, as with a NaN or two zeros, the second wins. So it does in MPICH.
template <class T>
UCXVMM_KERNEL_CODE Word16 extreme(Operator op, Word16 a, Word16 b) {
    return each_lane<T>(a, b, [op](T x, T y) { return beats(op == Operator::max, x, y) ? x : y; });
}

// Only comparisons care about the sign, and without one an overflow wraps.
template <class Unsigned>
UCXVMM_KERNEL_CODE Word16 combine_integers(Arithmetic how, Word16 a, Word16 b) {
    using Wide = std::conditional_t<sizeof(Unsigned) == 8, std::uint64_t, std::uint32_t>;
    switch (how.op) {
        case Operator::sum:
            return each_lane<Unsigned>(a, b, [](Wide x, Wide y) { return x + y; });
        case Operator::product:
            return each_lane<Unsigned>(a, b, [](Wide x, Wide y) { return x * y; });
        case Operator::logical_and:
            return each_lane<Unsigned>(a, b, [](Wide x, Wide y) { return x != 0 && y != 0; });
        case Operator::logical_or:
            return each_lane<Unsigned>(a, b, [](Wide x, Wide y) { return x != 0 || y != 0; });
        case Operator::logical_xor:
            return each_lane<Unsigned>(a, b, [](Wide x, Wide y) { return (x != 0) != (y != 0); });
        case Operator::bit_and:
            return {a.low & b.low, a.high & b.high};
        case Operator::bit_or:
            return {a.low | b.low, a.high | b.high};
        case Operator::bit_xor:
            return {a.low ^ b.low, a.high ^ b.high};
        default:
            return how.number == Number::signed_integer
                       ? extreme<std::make_signed_t<Unsigned>>(how.op, a, b)
                       : extreme<Unsigned>(how.op, a, b);
    }
}

// The kernels are built without fused multiply-add, so these round as a CPU's do.
template <class Real>
UCXVMM_KERNEL_CODE Word16 combine_reals(Arithmetic how, Word16 a, Word16 b) {
    if (how.op == Operator::sum) {
        return each_lane<Real>(a, b, [](Real x, Real y) { return x + y; });
    }
    if (how.op != Operator::product) {
        return extreme<Real>(how.op, a, b);
    }
    if (how.number == Number::real) {
        return each_lane<Real>(a, b, [](Real x, Real y) { return x * y; });
    }
    return each_lane<Complex<Real>>(a, b, [](Complex<Real> x, Complex<Real> y) {
        return Complex<Real>{x.real * y.real - x.imaginary * y.imaginary,
                             x.real * y.imaginary + x.imaginary * y.real};
    });
}

// Reals of 16 bits. CUDA's conversions are the same on the host: to the nearest, ties to even, and
// every NaN to 0x7fff.
struct Half {
    static UCXVMM_KERNEL_CODE float widen(std::uint16_t bits) {
        return __half2float(__half(__half_raw{bits}));
    }
    static UCXVMM_KERNEL_CODE std::uint16_t narrow(float real) {
        return __half_raw(__float2half_rn(real)).x;
    }
};

struct Bfloat {
    static UCXVMM_KERNEL_CODE float widen(std::uint16_t bits) {
        return __bfloat162float(__nv_bfloat16(__nv_bfloat16_raw{bits}));
    }
    static UCXVMM_KERNEL_CODE std::uint16_t narrow(float real) {
        return __nv_bfloat16_raw(__float2bfloat16_rn(real)).x;
    }
};

// A float has over twice their digits, so rounding to it first never changes the result.
template <class Short>
UCXVMM_KERNEL_CODE Word16 combine_short_reals(Operator op, Word16 a, Word16 b) {
    using Bits = std::uint16_t;
    if (op == Operator::sum) {
        return each_lane<Bits>(
            a, b, [](Bits x, Bits y) { return Short::narrow(Short::widen(x) + Short::widen(y)); });
    }
    if (op == Operator::product) {
        return each_lane<Bits>(
            a, b, [](Bits x, Bits y) { return Short::narrow(Short::widen(x) * Short::widen(y)); });
    }
    return each_lane<Bits>(a, b, [op](Bits x, Bits y) {
        return beats(op == Operator::max, Short::widen(x), Short::widen(y)) ? x : y;
    });
}

// A tie goes to the lower index. Against a NaN the first stays, as in MPICH.
template <class Value, class Index = std::int32_t>
UCXVMM_KERNEL_CODE Word16 locate_extreme(Operator op, Word16 a, Word16 b) {
    using Pair = Located<Value, Index>;
    return each_lane<Pair>(a, b, [op](Pair x, Pair y) {
        const bool loses = beats(op == Operator::max_location, y.value, x.value);
        const bool yields = loses || (x.value == y.value && !(x.index < y.index));
        return Pair{loses ? y.value : x.value, yields ? y.index : x.index};
    });
}

UCXVMM_KERNEL_CODE Word16 combine_pairs(Arithmetic how, Word16 a, Word16 b) {
    if (how.number == Number::two_reals) {
        return how.size == 8 ? locate_extreme<float, float>(how.op, a, b)
                             : locate_extreme<double, double>(how.op, a, b);
    }
    if (how.number == Number::real) {
        return how.size == 8 ? locate_extreme<float>(how.op, a, b)
                             : locate_extreme<double>(how.op, a, b);
    }
    if (how.size == kLongPair) {
        return locate_extreme<std::int64_t>(how.op, a, b);
    }
    // A short is compared as the upper half of an int, which also puts its index in place.
    const std::uint32_t shift = how.size == kShortPair ? 16 : 0;
    const Word16 result =
        locate_extreme<std::int32_t>(how.op, {a.low << shift, a.high}, {b.low << shift, b.high});
    return {result.low >> shift, result.high};
}

// Pairs are packed. Those that have padding in an array come one to a word.
UCXVMM_KERNEL_CODE Word16 combine(Arithmetic how, Word16 a, Word16 b) {
    if (how.op >= Operator::max_location) {
        return combine_pairs(how, a, b);
    }
    if (how.number == Number::bfloat) {
        return combine_short_reals<Bfloat>(how.op, a, b);
    }
    if (how.number == Number::real && how.size == 2) {
        return combine_short_reals<Half>(how.op, a, b);
    }
    if (how.number == Number::real || how.number == Number::complex) {
        return how.size == (how.number == Number::real ? 4 : 8) ? combine_reals<float>(how, a, b)
                                                                : combine_reals<double>(how, a, b);
    }
    switch (how.size) {
        case 1:
            return combine_integers<std::uint8_t>(how, a, b);
        case 2:
            return combine_integers<std::uint16_t>(how, a, b);
        case 4:
            return combine_integers<std::uint32_t>(how, a, b);
        default:
            return combine_integers<std::uint64_t>(how, a, b);
    }
}

}  // namespace ucxvmm::kernel
