// One workload between ranks 0 and 1, done in each of the ways that are compared.
#pragma once

#include <cuda.h>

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
    void run(Method method);
    [[nodiscard]] int trips(Method method) const;
    [[nodiscard]] std::size_t bytes() const { return packed_out_.size(); }

    void clear();
    // Whether the whole receiving array, gaps included, is what the host's MPI_Unpack makes it.
    [[nodiscard]] bool verify(Method method) const;

  private:
    struct Parcel {
        std::size_t offset;
        int bytes;
    };

    Pattern pattern_of(const Shape& shape, const kit::Memory& array);
    void launch_all(std::vector<PlainCopy>& copies);
    void send(Method method);
    void receive(Method method);
    void all_at_once(Method method);

    Workload workload_;
    int rank_;
    kit::Memory source_;
    kit::Memory target_;
    kit::Memory packed_out_;
    kit::Memory packed_in_;
    std::list<kit::Memory> lists_;
    std::vector<PlainCopy> packs_;
    std::vector<PlainCopy> unpacks_;
    std::vector<PlainCopy> floors_;
    std::vector<Parcel> parcels_;
};

}  // namespace bench
