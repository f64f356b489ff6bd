// One workload between ranks 0 and 1, done in each of the ways that are compared.
#pragma once

#include <cuda.h>

#include <array>
#include <list>
#include <vector>

#include "bench/plain_copy.hpp"
#include "bench/workloads.hpp"
#include "test/support/gpu.hpp"

namespace bench {

enum class Method {
    datatype,  // MPI is given the types
    by_hand,   // a kernel packs, MPI is given plain bytes, a kernel unpacks
    floor      // no MPI: a kernel copies layout to layout within the rank
};

class Exchange {
  public:
    Exchange(Workload workload, kit::Kind kind, int rank);

    // A single message goes there and back. Several are all in flight in both directions at once.
    // With `echo`, the message comes back from where it arrived to where it started. Then two
    // arrays are in play, as at the floor, and the GPU's cache favours no method.
    void run(Method method, bool echo);
    [[nodiscard]] int trips(Method method) const;
    [[nodiscard]] std::size_t bytes() const { return packed_out_.size(); }

    void clear();
    // Whether the whole receiving array, gaps included, is what the host's MPI_Unpack makes it.
    [[nodiscard]] bool verify(Method method) const;

  private:
    enum Role : std::size_t { kSource, kTarget };

    struct Parcel {
        std::size_t offset;
        int bytes;
    };

    struct Operand {
        void* data;
        int count;
        MPI_Datatype type;
    };

    [[nodiscard]] Operand operand(Method method, Role role) const;
    Pattern pattern_of(const Shape& shape, const kit::Memory& array);
    static void launch_all(std::vector<PlainCopy>& copies);
    void send(Method method, Role role);
    void receive(Method method, Role role);
    void all_at_once(Method method);

    Workload workload_;
    int rank_;
    kit::Memory source_;
    kit::Memory target_;
    kit::Memory packed_out_;
    kit::Memory packed_in_;
    std::list<kit::Memory> lists_;
    std::array<std::vector<PlainCopy>, 2> packs_;  // by role
    std::array<std::vector<PlainCopy>, 2> unpacks_;
    std::vector<PlainCopy> floors_;
    std::vector<Parcel> parcels_;
};

}  // namespace bench
