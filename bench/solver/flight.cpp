#include "bench/solver/flight.hpp"

#include <algorithm>
#include <limits>

#include "bench/workloads.hpp"

namespace bench {
namespace {

// A step of more messages than this counts as several, so that rounds take similar times.
constexpr int kMessagesInAStep = 104;

// Message i goes `1 + i % peers` ranks on, from and to a place of its own.
class Flight : public Solver {
  public:
    Flight(int messages, int bytes, int peers, const Setting& setting)
        : Solver(std::clamp(setting.schedule.steps * kMessagesInAStep / messages, 1,
                            setting.schedule.steps)),
          bytes_(bytes),
          outbox_(setting.kind, wide(messages) * wide(bytes)),
          inbox_(setting.kind, outbox_.size()),
          requests_(2 * wide(messages)) {
        const auto [rank, ranks] = setting.world;
        for (int i = 0; i < messages; ++i) {
            targets_.push_back((rank + 1 + i % peers) % ranks);
            sources_.push_back((rank + ranks - 1 - i % peers) % ranks);
        }
        kit::Bytes all;
        all.reserve(outbox_.size());
        for (std::size_t i = 0; i < targets_.size(); ++i) {
            const kit::Bytes one = contents(rank, i);
            all.insert(all.end(), one.begin(), one.end());
        }
        outbox_.write(all);
    }

    void step(int /*number*/) override {
        const double began = MPI_Wtime();
        start(MPI_Irecv, inbox_, sources_, requests_.data());
        start(MPI_Isend, outbox_, targets_, requests_.data() + sources_.size());
        in_calls_ += MPI_Wtime() - began;
        wait_for_all(requests_);
    }

    // Every step sends the same bytes, so only one more into a spoilt inbox shows that they come.
    [[nodiscard]] bool verify() override {
        kit::copy(inbox_.data(), outbox_.data(), inbox_.size());
        step(0);
        const kit::Bytes arrived = inbox_.read();
        for (std::size_t i = 0; i < sources_.size(); ++i) {
            const kit::Bytes sent = contents(sources_[i], i);
            if (!std::equal(sent.begin(), sent.end(), &arrived[i * sent.size()])) {
                return false;
            }
        }
        return true;
    }

    [[nodiscard]] std::size_t bytes() const override { return outbox_.size(); }
    [[nodiscard]] int units() const override { return static_cast<int>(targets_.size()); }
    [[nodiscard]] double seconds_in_calls() const override { return in_calls_; }

  private:
    [[nodiscard]] kit::Bytes contents(int sender, std::size_t message) const {
        return kit::pattern(wide(bytes_), wide(sender) * targets_.size() + message);
    }

    template <class Call>
    void start(Call call, const kit::Memory& box, const std::vector<int>& ranks,
               MPI_Request* requests) const {
        for (std::size_t i = 0; i < ranks.size(); ++i) {
            call(box.data() + i * wide(bytes_), bytes_, MPI_BYTE, ranks[i], 0, MPI_COMM_WORLD,
                 &requests[i]);
        }
    }

    int bytes_;
    kit::Memory outbox_;
    kit::Memory inbox_;
    std::vector<int> targets_;
    std::vector<int> sources_;
    std::vector<MPI_Request> requests_;
    double in_calls_ = 0;
};

}  // namespace

Problem flight(const std::string& subject, const std::string& /*mode*/) {
    const std::vector<int> numbers = parse_subject(subject, "MESSAGES/BYTES/PEERS");
    const int messages = numbers[0];
    const int bytes = numbers[1];
    const int peers = numbers[2];
    require(peers <= messages, "in " + subject + " there are more peers than messages");
    require(messages <= 10'000'000, "in " + subject + " there are over ten million messages");
    require(bytes <= std::numeric_limits<int>::max() / messages,
            "in " + subject + " the messages would take 2 GiB or more");
    return {[=](const Setting& setting) {
                return std::make_unique<Flight>(messages, bytes, peers, setting);
            },
            peers + 1};
}

}  // namespace bench
