#include "test/mpi/group.hpp"

#include <cmath>

namespace kit {

void Group::SetUp() {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
}

void Group::TearDown() {
    MPI_Comm_free(&comm);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

void Group::in_every_way(const std::function<void()>& body) {
    for (const Form each : {Form::blocking, Form::nonblocking, Form::persistent}) {
        for (const int size : {40, 20'000}) {
            for (const bool mixed : {false, true}) {
                form = each;
                bytes = size;
                mixed_ = mixed;
                kind = mixed ? kind_for(rank() + static_cast<int>(form)) : Kind::device;
                SCOPED_TRACE(testing::Message() << "form " << static_cast<int>(form) << ", " << size
                                                << " bytes in " << kind);
                body();
            }
        }
    }
}

int Group::run(const std::function<int()>& blocking, const Start& nonblocking,
               const Start& persistent) {
    const Traffic traffic;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int error = MPI_SUCCESS;
    if (form == Form::blocking) {
        error = blocking();
    } else if (form == Form::nonblocking) {
        error = nonblocking(&request);
    } else if (error = persistent(&request); error == MPI_SUCCESS) {
        if (before_start) {
            before_start();
            MPI_Start(&request);
            EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
            before_start();
        }
        error = MPI_Start(&request);
    }
    if (error == MPI_SUCCESS) {
        error = MPI_Wait(&request, &status);
    }
    if (request != MPI_REQUEST_NULL) {
        MPI_Request_free(&request);
    }
    routes_ = traffic.received();
    host_bytes_ = traffic.on("stock").received_bytes;
    return error;
}

// On a node, data that goes to or from the host would count as stock or as pipeline.
testing::AssertionResult Group::stayed_on_the_device() const {
    constexpr std::uint64_t kNoteBytes = 64;  // by which ranks tell what memory they have
    const auto took = [&](const char* route) { return routes_.find(route) != std::string::npos; };
    if (!mixed_ && bytes > UCXVMM_EAGER_BYTES &&
        (host_bytes_ > kNoteBytes * static_cast<unsigned>(ranks()) || took("eager") ||
         (took("pipeline") && best_route() == "direct"))) {
        return testing::AssertionFailure() << "received by " << routes_;
    }
    return testing::AssertionSuccess();
}

Kind kind_for(int rank) {
    constexpr std::array kinds = {Kind::device, Kind::host, Kind::managed, Kind::pinned,
                                  Kind::vmm,    Kind::pool, Kind::vmm_host};
    return kinds.at(static_cast<std::size_t>(rank) % kinds.size());
}

std::vector<int> counting(int first, int count, int step) {
    std::vector<int> values(static_cast<std::size_t>(count));
    std::generate(values.begin(), values.end(), [&] { return std::exchange(first, first + step); });
    return values;
}

namespace {

template <class Value, class Index = int>
Bytes pairs_of(int count, std::uint64_t seed, bool unordered) {
    struct Pair {
        Value value;
        Index index;
    };
    const auto size = static_cast<std::size_t>(count) * sizeof(Pair);
    Bytes bytes = pattern(size, seed);
    for (std::size_t at = 0; at < size; at += sizeof(Pair)) {
        const int choice = bytes[at] % 7;
        auto value = static_cast<Value>(std::ldexp(choice - 3, 8 * sizeof(Value) - 3) + choice % 2);
        if (unordered && std::is_floating_point_v<Value> && choice < 3) {
            value = static_cast<Value>(std::array{0.0, -0.0, double{NAN}}.at(bytes[at] % 3));
        }
        const auto index = static_cast<Index>((bytes[at + 1] - 100) * 70'001);
        std::memcpy(&bytes[at], &value, sizeof(value));
        std::memcpy(&bytes[at + offsetof(Pair, index)], &index, sizeof(index));
    }
    bytes.resize(size + offsetof(Pair, index) + sizeof(Index) - sizeof(Pair));
    return bytes;
}

}  // namespace

Bytes pairs(MPI_Datatype type, int count, std::uint64_t seed, bool unordered) {
    const std::map<MPI_Datatype, Bytes (*)(int, std::uint64_t, bool)> makers = {
        {MPI_2INT, pairs_of<int>},           {MPI_2INTEGER, pairs_of<int>},
        {MPI_SHORT_INT, pairs_of<short>},    {MPI_LONG_INT, pairs_of<long>},
        {MPI_FLOAT_INT, pairs_of<float>},    {MPI_DOUBLE_INT, pairs_of<double>},
        {MPI_2REAL, pairs_of<float, float>}, {MPI_2DOUBLE_PRECISION, pairs_of<double, double>}};
    return makers.at(type)(count, seed, unordered);
}

double ShortReal::value(std::uint16_t bits) const {
    const int one = 1 << fraction_bits;
    const int top = 0x7fff / one;
    const int exponent = (bits & 0x7fff) / one;
    const int digits = bits % one + (exponent > 0 ? one : 0);
    double size = std::ldexp(digits, std::max(exponent, 1) - top / 2 - fraction_bits);
    if (exponent == top) {
        size = digits == one ? INFINITY : NAN;
    }
    return bits > 0x7fff ? -size : size;
}

std::uint16_t ShortReal::nearest(double real) const {
    if (std::isnan(real)) {
        return 0x7fff;
    }
    const int one = 1 << fraction_bits;
    const int top = 0x7fff / one;
    const int least = 1 - top / 2;
    const int exponent = std::clamp(std::ilogb(real), least, top);
    const double digits = std::nearbyint(std::ldexp(std::abs(real), fraction_bits - exponent));
    const auto bits = static_cast<int>(std::fmin((exponent - least) * one + digits, top * one));
    return static_cast<std::uint16_t>(std::signbit(real) ? bits | 0x8000 : bits);
}

}  // namespace kit
