// The MPI calls of one row of bench/osu.
#pragma once

#include <vector>

#include "bench/arrays.hpp"
#include "bench/osu_options.hpp"
#include "bench/program.hpp"

namespace bench::osu {

class Traffic {
  public:
    Traffic(const Options& options, const Workload& workload, World world);
    Traffic(const Traffic&) = delete;
    Traffic& operator=(const Traffic&) = delete;
    ~Traffic();

    // Of one message.
    [[nodiscard]] int bytes() const;
    // The seconds that this rank takes.
    double time(int iterations);
    // Whether one more iteration leaves every rank's whole target as it should.
    bool validate();

  private:
    [[nodiscard]] bool leads() const { return world_.rank < world_.ranks / 2; }
    [[nodiscard]] const Place& place() const { return options_.places.at(leads() ? 0 : 1); }
    [[nodiscard]] std::vector<std::size_t> sizes(const Workload& workload) const;
    [[nodiscard]] kit::Bytes contents(int rank) const;
    [[nodiscard]] kit::Bytes expected() const;

    void step();
    void ping_pong() const;
    void stream(bool sends, bool receives);
    void access() const;
    void epoch() const;

    const Options& options_;
    Call call_;
    World world_;
    int partner_;
    int depth_;  // messages in an iteration
    Message message_;
    Arrays source_;
    Arrays target_;
    Operand out_;
    Operand in_;
    std::vector<MPI_Request> requests_;
    std::vector<MPI_Status> statuses_;
    MPI_Win window_ = MPI_WIN_NULL;
    MPI_Group partners_ = MPI_GROUP_NULL;
};

// Receives that nothing matches, for as long as this lives.
class Unmatched {
  public:
    Unmatched(int count, World world);
    Unmatched(const Unmatched&) = delete;
    Unmatched& operator=(const Unmatched&) = delete;
    ~Unmatched();

  private:
    std::vector<char> bytes_;
    std::vector<MPI_Request> requests_;
};

}  // namespace bench::osu
