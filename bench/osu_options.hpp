// The command line of bench/osu.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/workloads.hpp"
#include "test/support/gpu.hpp"

namespace bench::osu {

extern const char* const kUsage;

enum class Call { ping_pong, stream, both_ways, put, get, alltoall, allreduce };
enum class Unit { latency, bandwidth, message_rate };

struct Test {
    std::string_view name;
    std::string_view title;
    Call call;
    Unit unit;

    [[nodiscard]] bool one_sided() const { return call == Call::put || call == Call::get; }
    [[nodiscard]] bool collective() const {
        return call == Call::alltoall || call == Call::allreduce;
    }
};

struct Place {
    std::string word = "H";
    kit::Kind kind = kit::Kind::host;
};

// A row of output. Its workload needs only arrays and types, and is built once MPI has started.
struct Row {
    std::function<Workload()> build;
    bool derived = false;
    std::string layout;  // if it is a named one
};

enum class Sync { flush, lock, fence, pscw };
inline constexpr std::array<std::string_view, 4> kSyncNames = {"flush", "lock", "fence", "pscw"};

struct Options {
    Test test{};
    std::vector<Row> rows;
    std::array<Place, 2> places;  // of the lower and the upper half of the ranks
    std::optional<int> iterations;
    std::optional<int> warm_ups;
    int window = 64;
    int posted = 0;
    Sync sync = Sync::flush;
    bool validate = false;
    bool timed = true;
    bool full = false;
    bool csv = false;
    bool uses_gpu = false;
};

// Nothing if help is asked for.
std::optional<Options> parse(int argc, char** argv);

}  // namespace bench::osu
