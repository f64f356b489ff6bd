// Each layout is written twice, as a programmer would: as an MPI type, and for a kernel.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

// In bytes. If there is a list, it numbers the rows.
struct Blocks {
    std::size_t offset = 0;
    std::size_t block = 0;
    std::size_t rows = 1;
    std::size_t row_stride = 0;
    std::size_t planes = 1;
    std::size_t plane_stride = 0;
    std::vector<int> list;

    [[nodiscard]] std::size_t bytes() const { return block * rows * planes; }
};

struct Shape {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int count = 1;
    std::vector<Blocks> fields;

    [[nodiscard]] std::size_t bytes() const;
};

// One message of an exchange.
struct Message {
    Shape sent;
    Shape received;
    int parcel = 0;  // by hand, consecutive messages with one number travel together
};

struct Workload {
    std::size_t array_bytes = 0;
    std::size_t word = 0;  // the widest that a kernel can use
    std::vector<Message> messages;
};

struct NamedWorkload {
    std::string name;
    std::function<Workload()> build;
};

const std::vector<NamedWorkload>& workloads();

}  // namespace bench
