// The reduction kernel, against MPICH's own arithmetic on the host.
#include <cmath>
#include <limits>

#include "test/mpi/group.hpp"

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

TEST(Arithmetic, BetweenAnyKindsOfMemory) {
    for (int in = 0; in < 7; ++in) {
        for (int inout = 0; inout < 7; ++inout) {
            expect_as_on_the_host(MPI_INT, MPI_SUM, integers,
                                  {kind_for(in), kind_for(inout), 4, 150'001});
        }
    }
}

TEST(Arithmetic, PairsGoThroughTheHost) {
    expect_as_on_the_host(MPI_2INT, MPI_MAXLOC, integers, {});
    expect_as_on_the_host(MPI_SHORT_INT, MPI_MINLOC, integers, {Kind::vmm_host, Kind::managed});
}

TEST(Arithmetic, AnOperationThatDoesNotFitItsTypeIsRefused) {
    const Numbers in(std::vector{1.0});
    const Numbers inout(std::vector{2.0});
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_EQ(class_of(MPI_Reduce_local(in.data(), inout.data(), 1, MPI_DOUBLE, MPI_BXOR)),
              MPI_ERR_OP);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    EXPECT_EQ(inout.get(), std::vector{2.0});
}

}  // namespace
}  // namespace kit
