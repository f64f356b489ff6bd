#include "bench/solver/solver.hpp"

#include <algorithm>

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
extern "C" const unsigned long long embedded_solver_kernels[];

namespace bench {
namespace {

// The first sample is the warm-up's.
Timing summarise(std::vector<double> samples, int runs, bool right) {
    std::sort(samples.begin() + 1, samples.end());
    const std::size_t repeats = samples.size() - 1;
    return {slowest(samples[0]), slowest(samples[1 + repeats / 2]), static_cast<int>(repeats), runs,
            right};
}

}  // namespace

void Solver::round() {
    for (int number = 0; number < steps_; ++number) {
        step(number);
    }
}

Outcome run_rounds(Solver& solver, int rounds) {
    const double scale = 1e6 / solver.steps() / solver.units();
    std::vector<double> wall;
    std::vector<double> calls;
    for (int round = 0; round <= rounds; ++round) {
        const double before = solver.seconds_in_calls();
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        solver.round();
        synchronise();
        wall.push_back((MPI_Wtime() - start) * scale);
        calls.push_back((solver.seconds_in_calls() - before) * scale);
    }
    MPI_Barrier(MPI_COMM_WORLD);  // so that no check competes with a rank that is still timed
    const bool right = everywhere(solver.verify());
    const int runs = (rounds + 1) * solver.steps();
    return {summarise(wall, runs, right), summarise(calls, runs, right), solver.bytes()};
}

std::vector<int> parse_subject(const std::string& subject, const std::string& form) {
    const std::vector<std::string> words = split(subject, '/');
    const std::vector<std::string> names = split(form, '/');
    require(words.size() == names.size(), "'" + subject + "' is not " + form);
    std::vector<int> numbers;
    numbers.reserve(words.size());
    for (std::size_t i = 0; i < words.size(); ++i) {
        numbers.push_back(parse_number(words[i], 1, "a positive number, for " + names[i]));
    }
    return numbers;
}

CUstream solver_stream() {
    static CUstream stream = nullptr;
    if (stream == nullptr) {
        kit::check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
    }
    return stream;
}

void synchronise() {
    kit::check(cuStreamSynchronize(solver_stream()));
}

CUfunction solver_kernel(const char* name) {
    return kit::load_kernel(embedded_solver_kernels, name);
}

void wait_for_all(std::vector<MPI_Request>& requests) {
    // GCC takes MPICH's constant for an array that is too short.
    auto* const volatile ignored = MPI_STATUSES_IGNORE;
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), ignored);
}

}  // namespace bench
