#include "bench/timing.hpp"

#include <mpi.h>

#include <algorithm>
#include <vector>

namespace bench {
namespace {

// No start-up cost explains a first run of this many microseconds, so it is the only sample.
constexpr double kHopeless = 1.5e6;

}  // namespace

Timing measure(Work& work, Method method, const Effort& effort) {
    Timing timing;
    const int trips = work.trips(method);
    const auto timed = [&](bool echo) {
        ++timing.runs;
        work.prepare();
        const double start = MPI_Wtime();
        work.run(method, echo);
        return (MPI_Wtime() - start) * 1e6 / trips;
    };
    const auto afresh = [&] {
        work.clear();
        MPI_Barrier(MPI_COMM_WORLD);
        return slowest(timed(false));
    };
    timing.first = afresh();
    std::vector samples{timing.first};
    if (timing.first * trips < kHopeless) {
        const auto runs_in_budget = [&] {
            const double began = MPI_Wtime();
            samples = {timed(true)};
            return effort.seconds / (slowest(MPI_Wtime() - began) + 1e-6);
        };
        double affordable = runs_in_budget();
        if (affordable >= 1 && effort.iterations > 0) {  // the first echo may have mapped memory
            affordable = runs_in_budget();
        }
        const auto repeats = static_cast<int>(std::min<double>(affordable, effort.iterations));
        for (int warm_up = 0; warm_up < repeats / 10; ++warm_up) {
            timed(true);
        }
        samples.resize(static_cast<std::size_t>(std::max(repeats, 1)));
        std::generate_n(samples.begin(), repeats, [&] { return timed(true); });
        // This also shows up any byte that the echoes have spoiled at the source.
        const double last = afresh();
        if (repeats == 0) {
            samples = {std::min(samples[0], last)};
        }
    }
    std::sort(samples.begin(), samples.end());
    timing.median = slowest(samples[samples.size() / 2]);
    timing.repeats = static_cast<int>(samples.size());
    timing.right = everywhere(work.verify(method));
    return timing;
}

double slowest(double time) {
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
}

bool everywhere(bool condition) {
    int all = static_cast<int>(condition);
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return all != 0;
}

}  // namespace bench
