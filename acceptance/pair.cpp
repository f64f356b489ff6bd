#include "acceptance/pair.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <stdexcept>

#include "base/error.hpp"
#include "base/stats.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::check {
namespace {

constexpr int kShortBytes = 1024;
constexpr int kMargin = 256;
constexpr int kDataTag = 0;
constexpr int kNoteTag = 1;

// The library runs only inside MPI calls, which one thread makes.
std::set<std::string, std::less<>> reasons;
bool wants_stats = false;

void read_log(const char* line, bool is_fallback) {
    if (is_fallback) {
        if (!reasons.contains(line)) {
            reasons.emplace(line);
        }
    } else if (wants_stats || !std::string_view(line).starts_with("rank=")) {
        (void)std::fprintf(stderr, "ucxvmm: %s\n", line);
    }
}

// The reasons that have been heard, each followed by "; ".
std::string causes_of(std::string_view route, bool sending, const Trial& trial) {
    // The library says only once why it gives up the relay to a peer.
    static std::map<int, std::string> no_relay;
    if (sending && route == "pipeline" && no_relay.contains(trial.peer)) {
        reasons.insert(no_relay[trial.peer]);
    }
    std::string causes;
    for (const std::string& reason : reasons) {
        if (!trial.remote && reason.starts_with("sending through pinned")) {
            no_relay[trial.peer] = reason;
        }
        // Nobody expects the direct route between nodes.
        if (!trial.remote || reason.find(" directly: ") == std::string::npos) {
            causes += reason + "; ";
        }
    }
    return causes;
}

void require(int code) {
    if (code != MPI_SUCCESS) {
        std::array<char, MPI_MAX_ERROR_STRING> words{};
        int length = 0;
        MPI_Error_string(code, words.data(), &length);
        std::ranges::replace(words, '\n', ' ');
        throw std::runtime_error(words.data());
    }
}

using Counts = std::array<std::uint64_t, kRouteNames.size() - 1>;  // all but `local`

Counts bytes_by_route(bool sent) {
    Counts counts{};
    for (std::size_t i = 0; i < counts.size(); ++i) {
        ucxvmm_counters counters{};
        ucxvmm_route_counters(kRouteNames.at(i).data(), &counters);
        counts.at(i) = sent ? counters.sent_bytes : counters.received_bytes;
    }
    return counts;
}

// Blocks around the middle of a buffer, where VMM has a seam between two handles.
struct Shape {
    int bytes;
    int block;
    int stride;

    // The two ends have different gaps.
    Shape(int size, bool strided, bool sent) : bytes(size), block(size), stride(size) {
        if (strided) {
            block = sent ? 128 : 256;
            stride = block + 128;
        }
    }

    [[nodiscard]] std::size_t room() const { return 2 * static_cast<std::size_t>(bytes + kMargin); }
    [[nodiscard]] std::size_t offset_of(int position) const {
        return (room() - static_cast<std::size_t>(bytes / block * stride)) / 2 +
               static_cast<std::size_t>(position / block * stride + position % block);
    }
};

void compare(const kit::Bytes& found, const kit::Bytes& expected, const Shape& shape) {
    if (found == expected) {
        return;
    }
    const auto [ours, right] = std::ranges::mismatch(found, expected);
    const auto at = ours - found.begin() - static_cast<std::ptrdiff_t>(shape.offset_of(0));
    const bool is_data =
        at >= 0 && at / shape.stride < shape.bytes / shape.block && at % shape.stride < shape.block;
    throw std::runtime_error(text("wrong bytes ", is_data ? "in the data" : "in a gap", ": offset ",
                                  at, " holds ", Hex{*ours}, " and not ", Hex{*right}));
}

// Both ranks take the same steps, and agree after each on whether to go on.
class Pair {
  public:
    struct Stopped {};

    Pair(const Trial& trial, Watchdog& watchdog) : trial_(trial), watchdog_(watchdog) {}

    void run() {
        for (const int bytes : {trial_.long_bytes, kShortBytes}) {
            bytes_ = bytes;
            stage_ = "new memory";
            allocate();
            if (bytes == kShortBytes) {
                every_message();
                time_latency();
            } else {
                both_ways([&] { survey(); });
            }
            if (trial_.kind >= kit::Kind::vmm) {
                stage_ = "remapped memory";
                step("remapping", [&] { memory_->remap(); });
                every_message();
            }
            stage_ = "reallocated memory";
            allocate();
            every_message();
        }
        finding = Finding{arrived_, figures_};
    }

    std::optional<Finding> finding;

  private:
    [[nodiscard]] std::string trade(const std::string& note) const {
        std::array<char, 2048> theirs{};
        require(MPI_Sendrecv(note.data(),
                             static_cast<int>(std::min(note.size(), theirs.size() - 1)), MPI_CHAR,
                             trial_.peer, kNoteTag, theirs.data(), theirs.size(), MPI_CHAR,
                             trial_.peer, kNoteTag, trial_.comm, MPI_STATUS_IGNORE));
        return theirs.data();
    }

    void fail(const std::string& doing, const std::string& cause) {
        if (!finding) {
            finding = {{.failure = text(doing, ' ', stage_, ": ", cause)}, {}, sending_};
            watchdog_.remark(finding->outcome.failure);
        }
    }

    void step(const std::string& doing, const auto& work) {
        try {
            work();
        } catch (const std::exception& error) {
            fail(doing, error.what());
        }
        if (!trade(finding ? "stop" : "").empty() || finding) {
            throw Stopped{};
        }
    }

    void both_ways(const auto& work) {
        for (const bool upwards : {true, false}) {
            sending_ = upwards == (trial_.rank < trial_.peer);
            work();
        }
        sending_ = false;
    }

    void allocate() {
        step("making", [&] {
            try {
                memory_.emplace(trial_.kind, Shape(bytes_, false, false).room());
            } catch (const std::runtime_error& error) {
                const std::string cause = error.what();
                // An older driver does not know the host as a location.
                if (cause != "CUDA_ERROR_NOT_SUPPORTED" &&
                    (cause != "CUDA_ERROR_INVALID_VALUE" || trial_.kind != kit::Kind::vmm_host)) {
                    throw;
                }
                finding = Finding{{.cause = "the driver refuses this kind with " + cause}};
            }
        });
    }

    // Goes on after an error, as the peer does. Returns the median time of a call, in seconds.
    double repeat(const std::string& doing, std::size_t times, const auto& call) {
        std::vector<double> seconds(times);
        for (double& one : seconds) {
            const double start = MPI_Wtime();
            try {
                call();
            } catch (const std::runtime_error& error) {
                fail(doing, error.what());
            }
            one = MPI_Wtime() - start;
        }
        std::ranges::sort(seconds);
        return seconds[times / 2];
    }

    [[nodiscard]] int move(bool sends, void* data, int count, MPI_Datatype type) const {
        return sends ? MPI_Send(data, count, type, trial_.peer, kDataTag, trial_.comm)
                     : MPI_Recv(data, count, type, trial_.peer, kDataTag, trial_.comm,
                                MPI_STATUS_IGNORE);
    }

    // Sends new bytes `times` over, and checks the whole buffer at both ends. Returns GB/s.
    float message(bool strided, std::size_t times = 1) {
        const Shape source(bytes_, strided, true);
        const Shape own(bytes_, strided, sending_);
        const std::string doing = text(sending_ ? "sending " : "receiving ", bytes_,
                                       strided ? " strided" : " contiguous", " bytes in");
        ++messages_;
        kit::Bytes expected = contents(trial_.rank, own);
        step(doing, [&] { memory_->write(expected); });

        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_vector(bytes_ / own.block, own.block, own.stride, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        const double seconds = repeat(doing, times, [&] {
            require(move(sending_, memory_->data() + own.offset_of(0), 1, type));
        });
        MPI_Type_free(&type);

        step(doing, [&] {
            if (!sending_) {
                const kit::Bytes sent = contents(trial_.peer, source);
                for (int at = 0; at < bytes_; at += source.block) {
                    std::memcpy(&expected[own.offset_of(at)], &sent[source.offset_of(at)],
                                static_cast<std::size_t>(source.block));
                }
            }
            compare(memory_->read(), expected, own);
        });
        return static_cast<float>(bytes_ / seconds / 1e9);
    }

    // Differs by rank, kind and message, so that bytes from a stale mapping show.
    [[nodiscard]] kit::Bytes contents(int rank, const Shape& shape) const {
        const int seed = (rank * 16 + static_cast<int>(trial_.kind)) * 64 + messages_;
        return kit::pattern(shape.room(), static_cast<std::uint64_t>(seed));
    }

    void every_message() {
        both_ways([&] {
            message(false);
            message(true);
        });
    }

    // Learns the route and its cause from contiguous messages, and times both shapes.
    void survey() {
        const std::size_t times = trial_.timed ? 20 : 1;
        reasons.clear();
        message(false);
        Counts counts = bytes_by_route(sending_);
        const float contiguous = message(false, times);
        std::ranges::transform(bytes_by_route(sending_), counts, counts.begin(), std::minus{});
        const std::string route(kRouteNames.at(
            static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin())));
        const std::string their_route = trade(route);
        std::string cause = causes_of(route, sending_, trial_);
        cause = trade(cause) + cause;
        message(true);
        const float strided = message(true, times);
        if (!sending_) {
            arrived_ = {their_route == route ? route : their_route + '/' + route,
                        cause.substr(0, cause.rfind("; "))};
            figures_ = trial_.timed ? Figures{0, contiguous, strided} : Figures{};
        }
    }

    void time_latency() {
        const bool leads = trial_.rank < trial_.peer;
        const std::string doing = "trading 8 bytes in";
        step(doing, [&] {
            const double seconds = repeat(doing, trial_.timed ? 100 : 2, [&] {
                const int first = move(leads, memory_->data(), 8, MPI_BYTE);
                require(move(!leads, memory_->data(), 8, MPI_BYTE));
                require(first);
            });
            figures_[kLatency] = trial_.timed ? static_cast<float>(seconds / 2 * 1e6) : 0;
        });
    }

    const Trial& trial_;
    Watchdog& watchdog_;
    std::optional<kit::Memory> memory_;
    const char* stage_ = "";
    int bytes_ = 0;
    int messages_ = 0;
    bool sending_ = false;
    Outcome arrived_;
    Figures figures_{};
};

}  // namespace

void listen_to_library() {
    const char* stats = std::getenv("UCXVMM_STATS");
    const std::set<std::string_view> on = {"1", "on", "yes", "true"};
    wants_stats = stats != nullptr && on.contains(stats);
    setenv("UCXVMM_STATS", "on", 1);
    ucxvmm_divert_log(read_log);
}

std::optional<Finding> check_pair(const Trial& trial, Watchdog& watchdog) {
    Pair pair(trial, watchdog);
    try {
        pair.run();
    } catch (const Pair::Stopped&) {  // whichever rank stopped has the finding
    }
    return pair.finding;
}

}  // namespace ucxvmm::check
