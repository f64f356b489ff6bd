// Micro-benchmarks with the flags and the output of OSU's. They use standard MPI only.
#include <cstdio>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "bench/osu_traffic.hpp"

namespace bench::osu {
namespace {

struct Column {
    std::string heading;
    std::string csv_name;
    std::string value;
};

std::string decimals(double value, const Options& options) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(options.csv ? 4 : 2) << value;
    return text.str();
}

double over_ranks(double value, MPI_Op operation) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
    return value;
}

int default_iterations(const Test& test, int bytes) {
    const bool small = bytes <= 8192;
    if (test.unit != Unit::latency) {
        return small ? 100 : 20;
    }
    return (small ? 10'000 : 1000) / (test.collective() ? 10 : 1);
}

std::vector<Column> time_row(Traffic& traffic, const Options& options, World world) {
    const Test& test = options.test;
    const int usual = default_iterations(test, traffic.bytes());
    const int iterations = options.iterations.value_or(usual);
    traffic.time(options.warm_ups.value_or(usual / 10));
    const double mine = traffic.time(iterations) * 1e6 / iterations;
    const double most = over_ranks(mine, MPI_MAX);
    const auto figure = [&](const char* heading, const char* name, double value) {
        return Column{heading, name, decimals(value, options)};
    };
    if (test.collective()) {
        std::vector columns{
            figure("Avg Latency(us)", "latency_us", over_ranks(mine, MPI_SUM) / world.ranks)};
        if (options.full) {
            columns.push_back(figure("Min Latency(us)", "min_us", over_ranks(mine, MPI_MIN)));
            columns.push_back(figure("Max Latency(us)", "max_us", most));
            columns.push_back({"Iterations", "iterations", std::to_string(iterations)});
        }
        return columns;
    }
    if (test.unit == Unit::latency) {
        return {test.one_sided() ? figure("Latency (us)", "latency_us", most)
                                 : figure("Avg Latency(us)", "latency_us", most / 2)};
    }
    const int senders = test.call == Call::both_ways ? 2 : world.ranks / 2;
    const double per_microsecond = 1.0 * senders * options.window / most;
    if (test.unit == Unit::bandwidth) {
        return {figure("Bandwidth (MB/s)", "mb_per_s", per_microsecond * traffic.bytes())};
    }
    return {figure("MB/s", "mb_per_s", per_microsecond * traffic.bytes()),
            figure("Messages/s", "messages_per_s", per_microsecond * 1e6)};
}

void print_line(const std::vector<Column>& columns, std::string Column::*part, bool csv) {
    for (const Column& column : columns) {
        const bool first = &column == columns.data();
        if (csv) {
            std::printf(first ? "%s" : ",%s", (column.*part).c_str());
        } else {
            std::printf(first ? "%-10s" : " %19s", (column.*part).c_str());
        }
    }
    std::puts("");
}

void print_header(const std::vector<Column>& columns, const Options& options, World world) {
    const Test& test = options.test;
    if (!options.csv) {
        std::ostringstream text;
        text << "# MPI " << test.title << " Test, on " << world.ranks << " ranks\n"
             << "# Memory: " << options.places[0].word << ' ' << options.places[1].word << '\n'
             << "# Datatype: " << (test.call == Call::allreduce ? "MPI_INT" : "MPI_CHAR") << ".\n";
        if (test.one_sided()) {
            text << "# Synchronization: " << kSyncNames.at(static_cast<std::size_t>(options.sync))
                 << '\n';
        }
        if (options.posted > 0) {
            text << "# Unmatched receives: " << options.posted << '\n';
        }
        (void)std::fputs(text.str().c_str(), stdout);
    }
    print_line(columns, options.csv ? &Column::csv_name : &Column::heading, options.csv);
}

void check_ranks(const Test& test, int ranks) {
    if (test.unit == Unit::message_rate) {
        require(ranks % 2 == 0, "it takes an even number of ranks");
    } else {
        require(test.collective() || ranks == 2, "it takes two ranks");
    }
}

bool run(const Options& options, World world) {
    check_ranks(options.test, world.ranks);
    const Unmatched unmatched(options.posted, world);
    bool all_right = true;
    for (const Row& row : options.rows) {
        const Workload workload = row.build();
        Traffic traffic(options, workload, world);
        std::vector<Column> columns;
        if (options.timed) {
            columns = time_row(traffic, options, world);
        }
        const std::size_t span = std::reduce(workload.arrays.begin(), workload.arrays.end());
        columns.insert(columns.begin(), {"# Size", "size", std::to_string(span)});
        if (options.validate) {
            const bool right = traffic.validate();
            all_right = all_right && right;
            columns.push_back({"Validation", "validation", right ? "Pass" : "Fail"});
        }
        if (row.derived) {
            columns.push_back({"Transmit Size", "transmit_size", std::to_string(traffic.bytes())});
        }
        if (!row.layout.empty()) {
            columns.push_back({"Layout", "layout", row.layout});
        }
        if (world.rank == 0) {
            if (&row == options.rows.data()) {
                print_header(columns, options, world);
            }
            print_line(columns, &Column::value, options.csv);
        }
    }
    return all_right;
}

}  // namespace
}  // namespace bench::osu

int main(int argc, char** argv) {
    namespace osu = bench::osu;
    return bench::run_program("osu", osu::kUsage, [&]() -> bench::Plan {
        const std::optional<osu::Options> options = osu::parse(argc, argv);
        if (!options) {
            return {};
        }
        return {options->uses_gpu, options->timed, std::bind_front(osu::run, *options)};
    });
}
