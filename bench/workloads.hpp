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
    std::vector<MPI_Datatype> members;  // if there are several arrays, the type in each
    std::vector<Blocks> interleaved;    // the fields in MPI's packed bytes, unless one by one

    [[nodiscard]] std::size_t bytes() const;
};

// One message of an exchange.
struct Message {
    Shape sent;
    Shape received;
    int parcel = 0;  // by hand, consecutive messages with one number travel together
};

struct Workload {
    std::vector<std::size_t> arrays;  // their sizes
    std::size_t word = 0;             // the widest that a kernel can use
    std::vector<Message> messages;

    [[nodiscard]] std::size_t bytes() const;
};

struct NamedWorkload {
    std::string name;
    std::string set;
    std::function<Workload()> build;
};

const std::vector<NamedWorkload>& workloads();
// Throws std::invalid_argument if there is none.
const NamedWorkload& find_workload(const std::string& name);

// One rank's rows of a square matrix, with an element of each shape for every rank.
Workload fft(int edge, int ranks);

inline std::size_t wide(int value) {
    return static_cast<std::size_t>(value);
}

// A committed type.
template <class Constructor, class... Arguments>
MPI_Datatype make(Constructor constructor, Arguments... arguments) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    constructor(arguments..., &type);
    MPI_Type_commit(&type);
    return type;
}

MPI_Datatype make_struct(const std::vector<int>& lengths, const std::vector<MPI_Aint>& offsets,
                         const std::vector<MPI_Datatype>& types);

int size_of(MPI_Datatype type);

// An array, and the part of it that is sent.
struct Member {
    std::size_t array_bytes;
    MPI_Datatype type;
    Blocks blocks;
};

// The chosen ones among `entries` entries of `length` elements.
Member listed(const std::vector<int>& chosen, int entries, int length, MPI_Datatype element);
// A struct of members whose arrays follow one another.
Shape end_to_end(const std::vector<Member>& members);

Workload same_on_both_sides(std::size_t array_bytes, std::size_t word, const Shape& shape);
Workload in_one_array(const Member& member, std::size_t word);

// Distinct, random and unsorted, and the same on every rank.
std::vector<int> sample(int count, int of);

}  // namespace bench
