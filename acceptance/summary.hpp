// The results of all pairs, and their grouping into classes.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <vector>

#include "test/support/gpu.hpp"

namespace ucxvmm::check {

struct Rank {
    std::string host;
    std::string gpu;
    std::string uuid;
    int driver = 0;
    bool simulated = false;
    std::string obstacle;  // why it has no GPU
};

// With neither a failure nor a route, the driver lacks the kind.
struct Outcome {
    std::string route;
    std::string cause;
    std::string failure;

    bool operator<(const Outcome& other) const {
        return std::tie(route, cause, failure) < std::tie(other.route, other.cause, other.failure);
    }
};

// Latency in microseconds, then contiguous and strided bandwidth in GB/s. Zeros if nothing was
// timed.
using Figures = std::array<float, 3>;
inline constexpr std::size_t kLatency = 0;
inline constexpr std::size_t kBandwidth = 1;

// One direction of a pair. A job has millions, so they share their outcomes.
struct Result {
    int from = 0;
    int to = 0;
    kit::Kind kind{};
    Figures figures{};
    const Outcome* outcome = nullptr;
};

enum class Place : std::uint8_t { same_gpu, same_node, other_node };

struct Group {
    Place place{};
    std::size_t count = 0;
    Result example;  // has the group's kind and route, and its commonest cause
    Figures least{};
    Figures median{};
    Figures most{};
    std::string warning;
};

struct Straggler {
    Result result;
    float share = 0;  // of its group's median speed
};

struct Summary {
    std::size_t pairs = 0;
    std::vector<Group> groups;
    std::vector<Straggler> stragglers;  // the worst first
    std::vector<Result> failures;

    [[nodiscard]] bool passed() const;
};

Place place_of(const Rank& one, const Rank& other);

// Groups by place, kind and route.
Summary summarise(const std::vector<Rank>& ranks, const std::vector<Result>& results);

}  // namespace ucxvmm::check
