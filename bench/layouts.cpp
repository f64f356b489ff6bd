// Times each layout with the datatype, by hand and at the floor, and checks every byte. It uses
// standard MPI only.
#include <getopt.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/exchange.hpp"

namespace {

using bench::Method;

constexpr const char* kUsage =
    "Usage: mpiexec -n 2 layouts [--memory KIND] [--iterations N] [--check-only] [LAYOUT...]\n"
    "  --memory KIND    device (the default), pool, own_pool, managed, managed_pool, vmm,\n"
    "                   vmm_private or vmm_host\n"
    "  --iterations N   timed repeats, of which the median is shown (default 200)\n"
    "  --check-only     check the bytes and time nothing\n";

// A method that is this slow gets fewer repeats.
constexpr double kSecondsPerMethod = 1;

struct Options {
    kit::Kind kind = kit::Kind::device;
    int iterations = 200;
    bool timed = true;
    std::vector<bench::NamedWorkload> workloads;
};

kit::Kind parse_kind(const std::string& word) {
    const auto* first = kit::kKindNames.begin() + static_cast<int>(kit::Kind::device);
    const auto* found = std::find(first, kit::kKindNames.end(), word);
    if (found == kit::kKindNames.end()) {
        throw std::invalid_argument("'" + word + "' is not a kind of GPU memory");
    }
    return static_cast<kit::Kind>(found - kit::kKindNames.begin());
}

int parse_count(const std::string& word) {
    int count = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, count).ptr != end || count < 1) {
        throw std::invalid_argument("'" + word + "' is not a positive number of iterations");
    }
    return count;
}

bench::NamedWorkload parse_workload(const std::string& word) {
    std::string names;
    for (const bench::NamedWorkload& workload : bench::workloads()) {
        if (workload.name == word) {
            return workload;
        }
        names += " " + workload.name;
    }
    throw std::invalid_argument("'" + word + "' is not one of the layouts:" + names);
}

Options parse(int argc, char** argv) {
    const std::array<option, 4> flags = {{{"memory", required_argument, nullptr, 'm'},
                                          {"iterations", required_argument, nullptr, 'i'},
                                          {"check-only", no_argument, nullptr, 'c'},
                                          {}}};
    Options options;
    opterr = 0;
    for (int flag = 0; (flag = getopt_long(argc, argv, "", flags.data(), nullptr)) != -1;) {
        if (flag == 'm') {
            options.kind = parse_kind(optarg);
        } else if (flag == 'i') {
            options.iterations = parse_count(optarg);
        } else if (flag == 'c') {
            options.timed = false;
        } else {
            throw std::invalid_argument(std::string("cannot use ") + argv[optind - 1]);
        }
    }
    std::transform(argv + optind, argv + argc, std::back_inserter(options.workloads),
                   parse_workload);
    if (options.workloads.empty()) {
        options.workloads = bench::workloads();
    }
    return options;
}

struct Timing {
    double first = 0;  // in microseconds
    double median = 0;
    bool right = false;
};

Timing measure(bench::Exchange& exchange, Method method, const Options& options) {
    const auto timed = [&](bool echo) {
        const double start = MPI_Wtime();
        exchange.run(method, echo);
        return (MPI_Wtime() - start) * 1e6 / exchange.trips(method);
    };
    const auto once = [&] { return timed(true); };
    Timing timing;
    MPI_Barrier(MPI_COMM_WORLD);
    timing.first = once();
    int repeats = static_cast<int>(std::min(kSecondsPerMethod * 1e6 / (once() + 1), 1e9));
    MPI_Bcast(&repeats, 1, MPI_INT, 0, MPI_COMM_WORLD);
    repeats = options.timed ? std::clamp(repeats, 1, options.iterations) : 0;
    for (int warm_up = 0; warm_up < repeats / 10; ++warm_up) {
        once();
    }
    if (std::vector<double> samples(static_cast<std::size_t>(repeats)); repeats > 0) {
        std::generate(samples.begin(), samples.end(), once);
        std::sort(samples.begin(), samples.end());
        timing.median = samples[samples.size() / 2];
    }
    // This also shows up any byte that the echoes have spoiled at the source.
    exchange.clear();
    MPI_Barrier(MPI_COMM_WORLD);
    timed(false);
    int right = static_cast<int>(exchange.verify(method));
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    timing.right = right != 0;
    return timing;
}

bool run(const Options& options, int rank) {
    if (rank == 0 && options.timed) {
        std::printf("| %-15s | %9s | %8s | %8s | %8s | %7s | %7s | %10s | %5s |\n", "Layout",
                    "Bytes", "Floor", "By hand", "Datatype", "/ floor", "Speedup", "First call",
                    "Check");
        std::puts(
            "|-----------------|----------:|---------:|---------:|---------:|--------:|"
            "--------:|-----------:|-------|");
    }
    bool all_right = true;
    for (const bench::NamedWorkload& workload : options.workloads) {
        bench::Exchange exchange(workload.build(), options.kind, rank);
        const Timing typed = measure(exchange, Method::datatype, options);
        const Timing by_hand = measure(exchange, Method::by_hand, options);
        const Timing floor = measure(exchange, Method::floor, options);
        const bool right = typed.right && by_hand.right && floor.right;
        all_right = all_right && right;
        if (rank == 0 && options.timed) {
            std::printf("| %-15s | %9zu | %8.1f | %8.1f | %8.1f | %7.2f | %7.2f | %10.0f | %5s |\n",
                        workload.name.c_str(), exchange.bytes(), floor.median, by_hand.median,
                        typed.median, typed.median / floor.median, by_hand.median / typed.median,
                        typed.first, right ? "right" : "WRONG");
        } else if (rank == 0) {
            std::printf("%s: %s\n", workload.name.c_str(), right ? "right" : "WRONG");
        }
        (void)std::fflush(stdout);
    }
    return all_right;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int status = 2;
    try {
        const Options options = parse(argc, argv);
        if (ranks != 2) {
            throw std::invalid_argument("it takes two ranks");
        }
        if (kit::gpu_count() == 0 || (options.timed && kit::simulated())) {
            throw std::invalid_argument("there is no GPU to time");
        }
        kit::use_gpu(rank % kit::gpu_count());
        status = run(options, rank) ? 0 : 1;
    } catch (const std::invalid_argument& error) {
        if (rank == 0) {
            (void)std::fprintf(stderr, "layouts: %s\n%s", error.what(), kUsage);
        }
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "layouts: %s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return status;
}
