// A summary as text and as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <ostream>
#include <span>

#include "acceptance/summary.hpp"

namespace ucxvmm::check {

using Json = nlohmann::ordered_json;

// As in "rank 3 (node7)".
std::string name_of(int rank, const std::vector<Rank>& ranks);

// `listed` are the results to give one by one. Without them, the length does not grow with the job.
void print_report(std::ostream& out, const std::vector<Rank>& ranks, const Summary& summary,
                  std::span<const Result> listed);
Json json_report(const std::vector<Rank>& ranks, const Summary& summary,
                 std::span<const Result> listed);

}  // namespace ucxvmm::check
