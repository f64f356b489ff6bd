// The reduction kernel, against MPICH's own arithmetic on the host.
#include <cmath>
#include <limits>

#include "test/mpi/group.hpp"
#include "test/mpi/window.hpp"

namespace kit {
namespace {

// Random bits, with enough zeros for the logical operations to differ.
Bytes integers(std::size_t size, std::uint64_t seed) {
    Bytes bytes = pattern(size, seed);
    for (std::size_t at = 0; at + 8 <= size; at += 8 * (2 + seed)) {
        std::fill_n(&bytes[at], 8, 0);
    }
    return bytes;
}

Bytes booleans(std::size_t size, std::uint64_t seed) {
    Bytes bytes = pattern(size, seed);
    std::for_each(bytes.begin(), bytes.end(),
                  [](std::uint8_t& byte) { byte = byte > 127 ? 1 : 0; });
    return bytes;
}

// Inexact products, both zeros, and numbers too small to be normal.
template <class Real>
Bytes reals(std::size_t size, std::uint64_t seed) {
    Bytes bytes = pattern(size, seed);
    for (std::size_t at = 0; at < size; at += sizeof(Real)) {
        const std::array<Real, 5> choice = {
            static_cast<Real>(bytes[at + 1] - 100) / 7, static_cast<Real>(bytes[at + 2]) / 3,
            Real{0}, -Real{0}, std::numeric_limits<Real>::denorm_min() * bytes[at + 1]};
        std::memcpy(&bytes[at], &choice.at(bytes[at] % choice.size()), sizeof(Real));
    }
    return bytes;
}

struct Case {
    Kind in = Kind::device;
    Kind inout = Kind::device;
    std::size_t misalignment = 0;
    int count = 1003;
};

// Returns the number of kernels that it took.
std::uint64_t expect_as_on_the_host(MPI_Datatype type, MPI_Op op,
                                    Bytes (*make)(std::size_t, std::uint64_t), const Case& how) {
    const std::size_t size = static_cast<std::size_t>(Type(type).extent() * how.count);
    const Bytes terms = make(size, 1);
    Bytes results = make(size, 2);
    const Array in(how.in, {MPI_BYTE, static_cast<int>(size)}, 0, how.misalignment);
    const Array inout(how.inout, in.type, 0, how.misalignment);
    copy(in.data(), terms.data(), size);
    copy(inout.data(), results.data(), size);

    const Traffic traffic;
    MPI_Reduce_local(in.data(), inout.data(), how.count, type, op);
    MPI_Reduce_local(terms.data(), results.data(), how.count, type, op);
    EXPECT_TRUE(inout.holds(results)) << std::hex << "type " << type << ", operation " << op
                                      << ", misalignment " << how.misalignment;
    return traffic.on("local").launches;
}

void expect_one_kernel(std::initializer_list<MPI_Datatype> types, std::initializer_list<MPI_Op> ops,
                       Bytes (*make)(std::size_t, std::uint64_t)) {
    for (const MPI_Datatype type : types) {
        for (const MPI_Op op : ops) {
            for (const std::size_t misalignment : {0U, 8U, 1U}) {
                EXPECT_EQ(expect_as_on_the_host(type, op, make, {.misalignment = misalignment}), 1);
            }
        }
    }
}

TEST(Arithmetic, EveryPredefinedOperationOnEveryKindOfNumber) {
    expect_one_kernel({MPI_INT8_T, MPI_UINT8_T, MPI_CHAR, MPI_SHORT, MPI_UNSIGNED_SHORT, MPI_INT,
                       MPI_UNSIGNED, MPI_LONG, MPI_UINT64_T, MPI_AINT},
                      {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND,
                       MPI_BOR, MPI_BXOR},
                      integers);
    expect_one_kernel({MPI_BYTE}, {MPI_BAND, MPI_BOR, MPI_BXOR}, integers);
    expect_one_kernel({MPI_C_BOOL}, {MPI_LAND, MPI_LOR, MPI_LXOR}, booleans);
    expect_one_kernel({MPI_FLOAT}, {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN}, reals<float>);
    expect_one_kernel({MPI_DOUBLE}, {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN}, reals<double>);
    expect_one_kernel({MPI_C_FLOAT_COMPLEX}, {MPI_SUM, MPI_PROD}, reals<float>);
    expect_one_kernel({MPI_C_DOUBLE_COMPLEX}, {MPI_SUM, MPI_PROD}, reals<double>);
}

using Shorts = std::vector<std::uint16_t>;

// Every real of 16 bits, each with a few others: random ones, neighbours, and the special ones.
struct ShortCases {
    explicit ShortCases(ShortReal its_format) : format(its_format) {
        const Bytes random = pattern(2 << 16, 3);
        const std::array special = {0.0, -0.0, 0.5, double{INFINITY}, double{NAN}};
        for (std::size_t bits = 0; bits < 1 << 16; ++bits) {
            inout.insert(inout.end(), 3, static_cast<std::uint16_t>(bits));
            in.push_back(static_cast<std::uint16_t>(random[2 * bits] << 8 | random[2 * bits + 1]));
            in.push_back(static_cast<std::uint16_t>(bits ^ random[bits] ^ (bits % 3 << 15)));
            in.push_back(format.nearest(special.at(bits % special.size())));
        }
        in.pop_back();  // so that the last word is not whole
        inout.pop_back();
    }

    [[nodiscard]] Shorts expected(ucxvmm_operator op) const {
        Shorts results;
        for (std::size_t i = 0; i < in.size(); ++i) {
            const double x = format.value(inout[i]);
            const double y = format.value(in[i]);
            if (op <= UCXVMM_PRODUCT) {
                results.push_back(format.nearest(op == UCXVMM_SUM ? x + y : x * y));
            } else {
                results.push_back((op == UCXVMM_MAX ? x > y : x < y) ? inout[i] : in[i]);
            }
        }
        return results;
    }

    ShortReal format;
    Shorts in;
    Shorts inout;
};

void expect_rounding(MPI_Datatype type, ShortReal format) {
    const ShortCases cases(format);
    const std::array ops = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN};
    for (const ucxvmm_operator op : {UCXVMM_SUM, UCXVMM_PRODUCT, UCXVMM_MAX, UCXVMM_MIN}) {
        const Shorts expected = cases.expected(op);
        for (const Kind kind : {Kind::device, Kind::host}) {
            const Numbers in(cases.in, kind);
            const Numbers inout(cases.inout, kind);
            const Traffic traffic;
            MPI_Reduce_local(in.data(), inout.data(), static_cast<int>(expected.size()), type,
                             ops.at(op));
            EXPECT_EQ(traffic.on("local").launches, kind == Kind::device ? 1 : 0);
            EXPECT_TRUE(inout.get() == expected) << "operation " << op << " in " << kind;
        }
    }
}

TEST(Arithmetic, HalvesRoundAlikeInAKernelAndOnTheHost) {
    expect_rounding(MPIX_C_FLOAT16, kHalf);
}

TEST(Arithmetic, BfloatsRoundAlikeInAKernelAndOnTheHost) {
#ifdef MPIX_BFLOAT16
    expect_rounding(MPIX_BFLOAT16, kBfloat);
#else  // this MPICH has no name for them, so the library is called as the glue would call it
    const ShortCases cases(kBfloat);
    const auto count = std::ssize(cases.in);
    for (const ucxvmm_operator op : {UCXVMM_SUM, UCXVMM_PRODUCT, UCXVMM_MAX, UCXVMM_MIN}) {
        const Numbers on_device(cases.inout);
        const ucxvmm_buffer to = {on_device.data(), count, {.size = 2, .extent = 2}};
        const ucxvmm_buffer in = {cases.in.data(), count, to.element};
        bool done = false;
        EXPECT_EQ(ucxvmm_reduce({op, UCXVMM_BFLOAT, 2}, &to, &in, &done), UCXVMM_OK);
        Shorts on_host = cases.inout;
        ucxvmm_reduce_on_host({op, UCXVMM_BFLOAT, 2}, cases.in.data(), on_host.data(), count);
        EXPECT_TRUE(on_host == cases.expected(op)) << "operation " << op;
        EXPECT_TRUE(on_device.get() == on_host) << "operation " << op;
    }
#endif
}

TEST(Arithmetic, HalvesAccumulateAlikeInAnyWindow) {
    const ShortCases cases(kHalf);
    const auto count = static_cast<int>(cases.in.size());
    for (const Kind kind : {Kind::device, Kind::host}) {
        const Numbers sums(cases.inout, kind);
        const Window window(sums.data(), 2 * cases.in.size());
        MPI_Win_fence(0, window);
        MPI_Accumulate(cases.in.data(), count, MPIX_C_FLOAT16, rank() ^ 1, 0, count, MPIX_C_FLOAT16,
                       MPI_SUM, window);
        MPI_Win_fence(0, window);
        EXPECT_TRUE(sums.get() == cases.expected(UCXVMM_SUM)) << kind;
    }
}

TEST(Arithmetic, BetweenAnyKindsOfMemory) {
    for (int in = 0; in < 7; ++in) {
        for (int inout = 0; inout < 7; ++inout) {
            expect_as_on_the_host(MPI_INT, MPI_SUM, integers,
                                  {kind_for(in), kind_for(inout), 4, 150'001});
        }
    }
}

// Returns the number of kernels that it took.
std::uint64_t expect_located(MPI_Datatype type, MPI_Op op, const Case& how) {
    const Bytes terms = pairs(type, how.count, 1, true);
    Bytes results = pairs(type, how.count, 2, true);
    const Array in(how.in, {MPI_BYTE, static_cast<int>(terms.size())}, 0, how.misalignment);
    const Array inout(how.inout, in.type, 0, how.misalignment);
    copy(in.data(), terms.data(), terms.size());
    copy(inout.data(), results.data(), results.size());

    const Traffic traffic;
    MPI_Reduce_local(in.data(), inout.data(), how.count, type, op);
    MPI_Reduce_local(terms.data(), results.data(), how.count, type, op);
    EXPECT_TRUE(inout.holds(results))
        << how.count << std::hex << " of type " << type << ", operation " << op << ", misalignment "
        << how.misalignment;
    return traffic.on("local").launches;
}

// For the calls that have no communicator.
void handle_errors_by(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

// Fortran's types do not, in an MPICH that was built without it.
bool exists(MPI_Datatype type) {
    int size = 0;
    handle_errors_by(MPI_ERRORS_RETURN);
    const int error = MPI_Type_size(type, &size);
    handle_errors_by(MPI_ERRORS_ARE_FATAL);
    return error == MPI_SUCCESS && size > 0;
}

// An operand with padding is packed first. A host copy would take three kernels.
TEST(Arithmetic, PairsAreComparedInAKernel) {
    for (const MPI_Datatype type :
         {MPI_2INT, MPI_SHORT_INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_2INTEGER,
          MPI_2REAL, MPI_2DOUBLE_PRECISION}) {
        if (!exists(type)) {
            continue;
        }
        const bool padded = Type(type).extent() > static_cast<MPI_Aint>(Type(type).bytes());
        for (const MPI_Op op : {MPI_MAXLOC, MPI_MINLOC}) {
            for (const std::size_t misalignment : {0U, 4U, 1U}) {
                EXPECT_EQ(expect_located(type, op, {.misalignment = misalignment}), padded ? 2 : 1);
            }
            EXPECT_LE(expect_located(type, op, {.count = 1}), 2);
        }
    }
    expect_located(MPI_SHORT_INT, MPI_MINLOC, {Kind::vmm_host, Kind::managed});
    expect_located(MPI_DOUBLE_INT, MPI_MINLOC, {Kind::host, Kind::vmm});
    expect_located(MPI_DOUBLE_INT, MPI_MAXLOC, {Kind::device, Kind::host});
}

// Into every other pair, and more of them than one piece of staging holds.
TEST(Arithmetic, PairsAccumulateInAKernel) {
    constexpr int kCount = 90'001;
    for (const MPI_Datatype type : {MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_FLOAT_INT}) {
        const Type spread = Type::make(MPI_Type_vector, kCount, 1, 2, type);
        const Bytes terms = pairs(type, kCount, 1);
        Bytes expected = pairs(type, 2 * kCount - 1, 2);
        const Numbers target(expected);
        const auto extent = static_cast<std::size_t>(Type(type).extent());
        for (std::size_t at = 0; at < terms.size(); at += extent) {
            MPI_Reduce_local(&terms[at], &expected[2 * at], 1, type, MPI_MAXLOC);
        }
        const Window window(target.data(), expected.size());
        const Traffic traffic;
        MPI_Win_fence(0, window);
        MPI_Accumulate(terms.data(), kCount, type, rank() ^ 1, 0, 1, spread, MPI_MAXLOC, window);
        MPI_Win_fence(0, window);
        EXPECT_EQ(traffic.on("local").sent_bytes, 0);
        EXPECT_TRUE(same_bytes(target.get(), expected));
    }
}

TEST(Arithmetic, AnOperationThatDoesNotFitItsTypeIsRefused) {
    const Numbers in(std::vector{1.0});
    const Numbers inout(std::vector{2.0});
    handle_errors_by(MPI_ERRORS_RETURN);
    EXPECT_EQ(class_of(MPI_Reduce_local(in.data(), inout.data(), 1, MPI_DOUBLE, MPI_BXOR)),
              MPI_ERR_OP);
    handle_errors_by(MPI_ERRORS_ARE_FATAL);
    EXPECT_EQ(inout.get(), std::vector{2.0});
}

}  // namespace
}  // namespace kit
