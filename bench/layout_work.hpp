// A workload in memory, ready for MPI and for the plain kernel.
#pragma once

#include <optional>
#include <vector>

#include "bench/arrays.hpp"
#include "bench/program.hpp"
#include "bench/timing.hpp"

namespace bench {

class LayoutWork : public Work {
  public:
    LayoutWork(Workload workload, kit::Kind kind, World world);

    [[nodiscard]] std::size_t bytes() const override { return source_.packed.size(); }
    void clear() override;

  protected:
    // The sent shapes in one set of arrays, or the received shapes in another.
    struct Side {
        Side(const Workload& workload, Shape Message::*shape, kit::Kind kind);

        Arrays arrays;
        Arrays packed;
        std::vector<Operand> typed;  // by message, as are the copies
        std::vector<PlainCopy> packs;
        std::vector<PlainCopy> unpacks;
        std::vector<Operand> parcels;  // of `packed`
    };

    // What a rank's source holds: its arrays, and after clear() its packed bytes.
    static kit::Bytes contents(const Arrays& arrays, int rank);
    // Whether all of the target, gaps included, is as the sender's messages should leave it.
    [[nodiscard]] bool received_from(std::optional<int> sender) const;

    Workload workload_;
    kit::Kind kind_;
    World world_;
    Side source_;
    Side target_;
};

}  // namespace bench
