#pragma once

#include <memory>
#include <vector>

#include "coll/merging.hpp"
#include "coll/steps.hpp"
#include "exchange/exchange.hpp"

namespace ucxvmm::coll {

// One rank's part in a collective, as rounds of local work and then an exchange. Its buffers are
// found once, however often it runs. It takes the VCI's lock itself.
class Schedule : Immovable {
  public:
    Schedule(exchange::Vci& vci, const ucxvmm_collective& collective, bool persistent);
    ~Schedule();

    void start(const Status& failure);
    // Returns whether the run is over.
    bool advance(bool may_wait);
    [[nodiscard]] const Status& status() const { return exchange_.status; }

  private:
    using Place = exchange::Place;

    struct Local {
        Step step;
        Place from;
        Place to;
    };

    // A place that lies in the scratch, whose address differs from run to run.
    struct InScratch {
        Place* place;
        Slice slice;
    };

    // Where each kind of work ends.
    struct Round {
        std::size_t locals = 0;
        std::size_t messages = 0;
    };

    Place find(const ucxvmm_buffer& buffer);
    void locate(Place& place, Slice slice, const ucxvmm_collective& collective);
    void add_steps(const ucxvmm_collective& collective);
    void add_neighbours(const ucxvmm_collective& collective);
    void refresh();
    [[nodiscard]] bool round_is_over(bool may_wait) const;
    void take_scratch();
    void run(const Local& local);
    void reduce(const Local& local, const memory::Buffer& to);

    exchange::Vci& vci_;
    bool persistent_;
    ucxvmm_reduction reduction_;
    std::vector<Local> locals_;
    std::vector<exchange::Message> messages_;
    std::vector<Round> rounds_;
    std::unique_ptr<Merging> merging_;  // until the first run is over

    Place near_;  // the scratch goes on its GPU, if it has one
    std::int64_t scratch_bytes_ = 0;
    std::vector<InScratch> in_scratch_;
    exec::Lease scratch_;

    exchange::Exchange exchange_;
    std::size_t started_ = 0;  // rounds
};

}  // namespace ucxvmm::coll
