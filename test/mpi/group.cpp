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
