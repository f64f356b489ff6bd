#include "acceptance/report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace ucxvmm::check {
namespace {

constexpr std::size_t kMostInText = 5;
constexpr std::size_t kMostInJson = 100;
constexpr std::array kPlaceNames = {"same GPU", "same node", "other node"};
constexpr std::array kFigureKeys = {"latency_us", "contiguous_GBps", "strided_GBps"};

const char* name_of(Place place) {
    return kPlaceNames.at(static_cast<std::size_t>(place));
}

std::string_view name_of(kit::Kind kind) {
    return kit::kKindNames.at(static_cast<std::size_t>(kind));
}

template <class Item>
std::span<const Item> first(const std::vector<Item>& all, std::size_t most) {
    return {all.data(), std::min(all.size(), most)};
}

std::size_t all_pairs(const std::vector<Rank>& ranks) {
    return ranks.size() * (ranks.size() - 1) / 2;
}

std::string show(float figure) {
    std::ostringstream out;
    out << std::fixed << std::setprecision(figure < 10 ? 2 : 0) << figure;
    return out.str();
}

std::string pair_of(const Result& result, const std::vector<Rank>& ranks) {
    return check::name_of(result.from, ranks) + " to " + check::name_of(result.to, ranks);
}

std::string line_of(const Result& result, const std::vector<Rank>& ranks) {
    const auto& [route, cause, failure] = *result.outcome;
    const auto& [latency, contiguous, strided] = result.figures;
    std::string line = pair_of(result, ranks) + ", " + std::string(name_of(result.kind)) + ": " +
                       (route.empty() && failure.empty() ? "not checked" : route + failure);
    if (latency > 0) {
        line += ", " + show(latency) + " us, " + show(contiguous) + " GB/s, strided " +
                show(strided) + " GB/s";
    }
    return line + '\n';
}

void print_table(std::ostream& out, const std::vector<Group>& groups, bool timed) {
    out << std::left << "place       kind         route                  count"
        << (timed ? "  latency, us         contiguous, GB/s    strided, GB/s" : "") << '\n';
    for (const Group& group : groups) {
        const std::string& route = group.example.outcome->route;
        out << std::left << std::setw(12) << name_of(group.place) << std::setw(13)
            << name_of(group.example.kind) << std::setw(20) << (route.empty() ? "-" : route)
            << std::right << std::setw(8) << group.count << std::left;
        for (std::size_t i = 0; timed && !route.empty() && i < group.median.size(); ++i) {
            out << "  " << std::setw(i + 1 < group.median.size() ? 18 : 0)
                << show(group.least[i]) + '/' + show(group.median[i]) + '/' + show(group.most[i]);
        }
        out << '\n';
    }
    out << (timed ? "Figures are least/median/most."
                  : "The driver is simulated, so nothing is timed.")
        << " Each direction of a pair counts once.\n\n";
}

Json json_of(const Figures& figures) {
    Json all;
    for (std::size_t i = 0; figures[kLatency] > 0 && i < figures.size(); ++i) {
        all[kFigureKeys.at(i)] = std::round(static_cast<double>(figures[i]) * 1e3) / 1e3;
    }
    return all;
}

Json json_of(const Result& result) {
    return {{"from", result.from},
            {"to", result.to},
            {"kind", name_of(result.kind)},
            {"route", result.outcome->route},
            {"cause", result.outcome->cause},
            {"failure", result.outcome->failure},
            {"figures", json_of(result.figures)}};
}

Json json_of(const Straggler& straggler) {
    return json_of(straggler.result);
}

Json json_of(const Group& group) {
    return {{"place", name_of(group.place)},
            {"kind", name_of(group.example.kind)},
            {"route", group.example.outcome->route},
            {"count", group.count},
            {"warning", group.warning},
            {"least", json_of(group.least)},
            {"median", json_of(group.median)},
            {"most", json_of(group.most)},
            {"example", json_of(group.example)}};
}

Json json_of(const Rank& rank) {
    return {{"host", rank.host},
            {"gpu", rank.gpu},
            {"uuid", rank.uuid},
            {"driver", rank.driver},
            {"simulated", rank.simulated}};
}

Json list_of(const auto& items) {
    Json all = Json::array();
    for (const auto& item : items) {
        all.push_back(json_of(item));
    }
    return all;
}

}  // namespace

std::string name_of(int rank, const std::vector<Rank>& ranks) {
    return "rank " + std::to_string(rank) + " (" + ranks.at(static_cast<std::size_t>(rank)).host +
           ")";
}

void print_report(std::ostream& out, const std::vector<Rank>& ranks, const Summary& summary,
                  std::span<const Result> listed) {
    for (const Result& result : listed) {
        out << line_of(result, ranks);
    }
    print_table(out, summary.groups, std::ranges::none_of(ranks, &Rank::simulated));
    std::size_t warnings = 0;
    for (const Group& group : summary.groups) {
        if (!group.warning.empty()) {
            ++warnings;
            out << "warning: " << name_of(group.place) << ", " << group.example.kind << ", as from "
                << pair_of(group.example, ranks) << ": " << group.warning << '\n';
        }
    }
    for (const auto& [result, share] : first(summary.stragglers, kMostInText)) {
        out << "slow: " << std::lround(100 * share)
            << "% of the median: " << line_of(result, ranks);
    }
    for (const Result& result : first(summary.failures, kMostInText)) {
        out << "failure: " << line_of(result, ranks);
    }
    out << (summary.passed() ? "PASSED: " : "FAILED: ") << summary.pairs << " of "
        << all_pairs(ranks) << " pairs tried; failures: " << summary.failures.size()
        << ", warnings: " << warnings << ", slow: " << summary.stragglers.size() << '\n';
    if (summary.pairs < all_pairs(ranks)) {
        out << "The time ran out. --seconds 0 tries every pair.\n";
    }
}

Json json_report(const std::vector<Rank>& ranks, const Summary& summary,
                 std::span<const Result> listed) {
    return {{"passed", summary.passed()},
            {"pairs", all_pairs(ranks)},
            {"pairs_tried", summary.pairs},
            {"groups", list_of(summary.groups)},
            {"failure_count", summary.failures.size()},
            {"failures", list_of(first(summary.failures, kMostInJson))},
            {"slow_count", summary.stragglers.size()},
            {"slow", list_of(first(summary.stragglers, kMostInJson))},
            {"ranks", list_of(ranks)},
            {"results", list_of(listed)}};
}

}  // namespace ucxvmm::check
