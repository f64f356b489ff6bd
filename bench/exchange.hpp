// One workload between ranks 0 and 1, done in each of the ways that are compared.
#pragma once

#include <vector>

#include "bench/layout_work.hpp"

namespace bench {

class Exchange : public LayoutWork {
  public:
    Exchange(Workload workload, kit::Kind kind, World world);

    // A single message goes there and back. Several are all in flight in both directions at once.
    // With `echo`, the message comes back from where it arrived to where it started. Then two
    // arrays are in play, as at the floor, and the GPU's cache favours no method.
    void run(Method method, bool echo) override;
    [[nodiscard]] int trips(Method method) const override;
    [[nodiscard]] bool verify(Method method) const override;

  private:
    static const std::vector<Operand>& operands(Method method, const Side& side);
    void send(Method method, Side& side);
    void receive(Method method, Side& side);
    void all_at_once(Method method);

    int other_;
    std::vector<PlainCopy> floors_;
};

}  // namespace bench
