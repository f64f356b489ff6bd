#include "acceptance/job.hpp"

#include <ucp/api/ucp.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <numeric>

#include "acceptance/pair.hpp"
#include "acceptance/report.hpp"
#include "acceptance/rounds.hpp"
#include "base/error.hpp"

namespace ucxvmm::check {

// How these travel between ranks.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rank, host, gpu, uuid, driver, simulated, obstacle)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, route, cause, failure)

namespace {

using Wire = nlohmann::json;

// Every rank's value, at rank 0 or at all, once all have come. CBOR carries text that is not UTF-8.
std::vector<Wire> gather(const Wire& own, bool to_all) {
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const kit::Bytes bytes = Wire::to_cbor(own);
    const int size = static_cast<int>(bytes.size());
    std::vector<int> sizes(static_cast<std::size_t>(ranks));
    std::vector<int> starts(sizes.size() + 1);
    MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
    kit::Bytes all(static_cast<std::size_t>(starts.back()));
    MPI_Allgatherv(bytes.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE,
                   MPI_COMM_WORLD);
    std::vector<Wire> values;
    for (std::size_t i = 0; (to_all || rank == 0) && i < sizes.size(); ++i) {
        values.push_back(Wire::from_cbor(all.begin() + starts[i], all.begin() + starts[i + 1]));
    }
    return values;
}

// Rank 0's answer.
bool decided(bool answer) {
    MPI_Bcast(&answer, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
    return answer;
}

class Job {
  public:
    Job(Options options, Watchdog& watchdog) : options_(std::move(options)), watchdog_(watchdog) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    }

    // Returns the exit status.
    int run(const Rank& self) {
        wait_for("starting");
        for (const Wire& one : gather(self, true)) {
            ranks_.push_back(one.get<Rank>());
        }
        // What a hang leaves behind, and proof that the file can be written.
        if (!decided(rank_ != 0 || (can_start() && write_json({}, false)))) {
            return 2;
        }
        run_rounds();
        wait_for("reporting");
        int status = 0;
        if (rank_ == 0) {
            const Summary summary = summarise(ranks_, results_);
            print_report(std::cout, ranks_, summary, listed());
            std::cout.flush();
            const bool written = write_json(summary, true);
            status = summary.passed() ? 2 * static_cast<int>(!written) : 1;
        }
        MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
        return status;
    }

    // Longer than a pair may take, so that a hung pair speaks first, and after it rank 0.
    void wait_for(const std::string& what) {
        watchdog_.watch(text("rank ", rank_, ", ", what),
                        options_.timeout + std::chrono::seconds(rank_ == 0 ? 60 : 70));
    }

  private:
    [[nodiscard]] bool can_start() const {
        const auto stuck = [](const Rank& one) { return !one.obstacle.empty(); };
        if (const auto first = std::ranges::find_if(ranks_, stuck); first != ranks_.end()) {
            std::cerr << "ucxvmm-check: " << std::ranges::count_if(ranks_, stuck) << " of "
                      << ranks_.size() << " ranks cannot start; "
                      << name_of(static_cast<int>(first - ranks_.begin()), ranks_) << ": "
                      << first->obstacle << '\n';
            return false;
        }
        if (ranks_.size() < 2) {
            std::cerr << "ucxvmm-check: it needs two ranks or more, from this MPI's mpiexec\n";
        }
        return ranks_.size() >= 2;
    }

    void run_rounds() {
        Trial trial{MPI_COMM_NULL,
                    rank_,
                    kIdle,
                    {},
                    options_.kib << 10,
                    std::ranges::none_of(ranks_, &Rank::simulated)};
        MPI_Comm_dup(MPI_COMM_WORLD, &trial.comm);
        MPI_Comm_set_errhandler(trial.comm, MPI_ERRORS_RETURN);
        std::vector<std::string> hosts(ranks_.size());
        std::ranges::transform(ranks_, hosts.begin(), &Rank::host);
        const std::string& own_host = hosts[static_cast<std::size_t>(rank_)];
        const double start = MPI_Wtime();
        for (const int peer : partners_of(rank_, hosts)) {
            for (const kit::Kind kind : options_.kinds) {
                trial.peer = peer;
                trial.kind = kind;
                trial.remote = peer != kIdle && hosts[static_cast<std::size_t>(peer)] != own_host;
                run_trial(trial);
            }
            if (decided(options_.seconds > 0 && MPI_Wtime() - start > options_.seconds)) {
                break;
            }
        }
        MPI_Comm_free(&trial.comm);
    }

    // All pairs try a kind together, so a rank never waits for a partner that is late.
    void run_trial(const Trial& trial) {
        Wire own;
        if (trial.peer != kIdle) {
            watchdog_.watch(text(name_of(rank_, ranks_), " with ", name_of(trial.peer, ranks_),
                                 ", ", trial.kind),
                            options_.timeout);
            if (const auto found = check_pair(trial, watchdog_)) {
                own = {found->outgoing ? rank_ : trial.peer, found->outgoing ? trial.peer : rank_,
                       found->figures, found->outcome};
            }
        }
        wait_for("waiting for the other pairs");
        for (const Wire& one : gather(own, false)) {
            if (!one.is_null()) {
                results_.push_back({one[0].get<int>(), one[1].get<int>(), trial.kind,
                                    one[2].get<Figures>(),
                                    &*outcomes_.insert(one[3].get<Outcome>()).first});
            }
        }
    }

    [[nodiscard]] std::span<const Result> listed() const {
        return {results_.data(), options_.each_pair ? results_.size() : 0};
    }

    [[nodiscard]] bool write_json(const Summary& summary, bool finished) const {
        if (options_.json.empty()) {
            return true;
        }
        std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
        int length = 0;
        MPI_Get_library_version(mpi.data(), &length);
        Json all = {{"version", PACKAGE_VERSION},       {"mpi", mpi.data()},
                    {"ucx", ucp_get_version_string()},  {"environment", Json::object()},
                    {"long_bytes", options_.kib << 10}, {"finished", finished}};
        for (char** entry = environ; *entry != nullptr; ++entry) {
            const std::string line = *entry;
            const std::string name = line.substr(0, line.find('='));
            if (name != line && (name.starts_with("UCX") || name.starts_with("MPIR_CVAR_") ||
                                 name == "CUDA_VISIBLE_DEVICES")) {
                all["environment"][name] = line.substr(name.size() + 1);
            }
        }
        all.update(json_report(ranks_, summary, listed()));
        std::ofstream file(options_.json);
        file << all.dump(2, ' ', false, Json::error_handler_t::replace) << std::endl;
        if (!file) {
            std::cerr << "ucxvmm-check: cannot write " << options_.json << ": "
                      << std::strerror(errno) << '\n';
        }
        return file.good();
    }

    Options options_;
    Watchdog& watchdog_;
    int rank_ = 0;
    std::vector<Rank> ranks_;
    std::set<Outcome> outcomes_;  // these two at rank 0 only
    std::vector<Result> results_;
};

}  // namespace

int run_job(const Options& options, const Rank& self, Watchdog& watchdog) {
    Job job(options, watchdog);
    const int status = job.run(self);
    job.wait_for("in MPI_Finalize");
    return status;
}

}  // namespace ucxvmm::check
