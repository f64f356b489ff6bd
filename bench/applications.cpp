#include "bench/applications.hpp"

#include <array>
#include <random>

namespace bench {
namespace {

MPI_Datatype moved(MPI_Datatype type, std::size_t offset) {
    return make_struct({1}, {static_cast<MPI_Aint>(offset)}, {type});
}

Workload in_separate_arrays(const std::vector<Member>& sent, const std::vector<Member>& received,
                            std::size_t word) {
    Workload workload{{}, word, {{end_to_end(sent), end_to_end(received)}}};
    for (const Member& member : sent) {
        workload.arrays.push_back(member.array_bytes);
    }
    return workload;
}

enum class Spelling { vectors, subarrays };

// A window of j by i columns, in the last of `copies` grids of floats.
Member wrf_field(int copies, int levels, int j, int i, Spelling spelling) {
    constexpr int kJ = 52;
    constexpr int kI = 32;
    constexpr int kStart = 4;
    constexpr std::size_t kRow = std::size_t{kI} * 4;
    const std::size_t plane = kRow * wide(levels);
    const std::size_t offset = (wide(copies - 1) * kJ + kStart) * plane + std::size_t{kStart} * 4;
    const std::array sizes{copies, kJ, levels, kI};
    const std::array window{1, j, levels, i};
    const std::array starts{copies - 1, kStart, 0, kStart};
    return {wide(copies) * kJ * plane,
            spelling == Spelling::vectors
                ? moved(make(MPI_Type_vector, j * levels, i, kI, MPI_FLOAT), offset)
                : make(MPI_Type_create_subarray, 4, sizes.data(), window.data(), starts.data(),
                       MPI_ORDER_C, MPI_FLOAT),
            {offset, wide(i) * 4, wide(j * levels), kRow}};
}

Workload wrf(int j, int i, Spelling spelling) {
    std::vector<Member> fields(4, wrf_field(1, 1, j, i, spelling));
    fields.resize(7, wrf_field(1, 65, j, i, spelling));
    fields.resize(9, wrf_field(2, 65, j, i, spelling));
    return in_separate_arrays(fields, fields, 4);
}

// Planes of rows of elements. Strides count elements.
Workload grid(MPI_Datatype element, std::size_t word, int block, int rows, int row_stride,
              int planes = 1, int plane_stride = 0) {
    const int size = size_of(element);
    const auto bytes = [&](int elements) { return wide(elements) * wide(size); };
    MPI_Datatype type = make(MPI_Type_vector, rows, block, row_stride, element);
    if (planes > 1) {
        type = make(MPI_Type_create_hvector, planes, 1, MPI_Aint{plane_stride} * size, type);
    }
    return in_one_array(
        {bytes((planes - 1) * plane_stride + rows * row_stride),
         type,
         {0, bytes(block), wide(rows), bytes(row_stride), wide(planes), bytes(plane_stride)}},
        word);
}

Workload milc() {
    constexpr int kEdge = 16;
    constexpr int kCube = kEdge * kEdge * kEdge;
    return grid(make(MPI_Type_contiguous, 6, MPI_FLOAT), 16, kEdge * kEdge / 2, kEdge, kCube / 2, 2,
                kCube * kEdge / 2);
}

Workload nas_mg(char face) {
    constexpr int kRow = 514;
    constexpr int kPlane = kRow * 258;
    return face == 'x' ? grid(MPI_DOUBLE, 8, 1, 256, kRow, 256, kPlane)
                       : grid(MPI_DOUBLE, 16, kRow - 2, 256, face == 'y' ? kPlane : kRow);
}

Workload nas_lu() {
    return grid(make(MPI_Type_contiguous, 5, MPI_DOUBLE), 8, 1, 1020, 1022);
}

// Chosen atoms arrive behind the receiver's own.
Workload lammps() {
    constexpr int kOwn = 3534;
    constexpr int kSent = 3062;
    const std::vector<int> chosen = sample(kSent, kOwn);
    std::vector<Member> sent;
    std::vector<Member> received;
    for (const int doubles : {3, 1, 1, 1, 1, 1}) {
        const std::size_t atom = wide(doubles) * 8;
        sent.push_back(listed(chosen, kOwn + kSent, doubles, MPI_DOUBLE));
        received.push_back(
            {sent.back().array_bytes,
             moved(make(MPI_Type_contiguous, kSent * doubles, MPI_DOUBLE), kOwn * atom),
             {kOwn * atom, kSent * atom}});
    }
    return in_separate_arrays(sent, received, 8);
}

Workload specfem_cm() {
    const std::vector members{listed(sample(11'797, 834'917), 834'917, 3, MPI_FLOAT),
                              listed(sample(3'009, 51'153), 51'153, 3, MPI_FLOAT)};
    return in_separate_arrays(members, members, 4);
}

// Blocks and gaps of 1 to 32 ints. The kernel has a list of every int, and so need not search.
Workload ragged() {
    std::minstd_rand random(1);
    const auto draw = [&] { return static_cast<int>(random() % 32 + 1); };
    std::vector<int> lengths;
    std::vector<int> starts;
    std::vector<int> ints;
    int next = 0;
    for (int block = 0; block < 20'000; ++block) {
        starts.push_back(next += draw());
        for (int left = lengths.emplace_back(draw()); left > 0; --left) {
            ints.push_back(next++);
        }
    }
    return in_one_array({wide(next) * 4,
                         make(MPI_Type_indexed, 20'000, lengths.data(), starts.data(), MPI_INT),
                         {0, 4, ints.size(), 4, 1, 0, ints}},
                        4);
}

Workload odd_bytes() {
    return in_one_array(
        {1'000'000, moved(make(MPI_Type_vector, 100'000, 3, 10, MPI_BYTE), 1), {1, 3, 100'000, 10}},
        1);
}

// The last of 2 by 2 processes' share of a block-cyclic matrix of doubles.
Workload darray() {
    constexpr int kEdge = 1536;
    constexpr int kBlock = 32;
    constexpr int kAcross = kEdge / kBlock;
    constexpr std::size_t kBlockBytes = std::size_t{kBlock} * 8;
    std::vector<int> blocks;
    for (int block = 1; block < kEdge * kAcross; block += 2) {
        if (block / kAcross / kBlock % 2 == 1) {
            blocks.push_back(block);
        }
    }
    const auto both = [](int value) { return std::array{value, value}; };
    return in_one_array({std::size_t{kEdge} * kEdge * 8,
                         make(MPI_Type_create_darray, 4, 3, 2, both(kEdge).data(),
                              both(MPI_DISTRIBUTE_CYCLIC).data(), both(kBlock).data(),
                              both(2).data(), MPI_ORDER_C, MPI_DOUBLE),
                         {0, kBlockBytes, blocks.size(), kBlockBytes, 1, 0, blocks}},
                        16);
}

}  // namespace

std::vector<NamedWorkload> applications() {
    const std::string set = "application";
    return {
        {"wrf_x_vectors", set, [] { return wrf(44, 3, Spelling::vectors); }},
        {"wrf_y_vectors", set, [] { return wrf(3, 23, Spelling::vectors); }},
        {"wrf_x_subarrays", set, [] { return wrf(44, 3, Spelling::subarrays); }},
        {"wrf_y_subarrays", set, [] { return wrf(3, 23, Spelling::subarrays); }},
        {"milc", set, milc},
        {"nas_mg_x", set, [] { return nas_mg('x'); }},
        {"nas_mg_y", set, [] { return nas_mg('y'); }},
        {"nas_mg_z", set, [] { return nas_mg('z'); }},
        {"nas_lu_y", set, nas_lu},
        {"lammps", set, lammps},
        {"specfem3d_oc", set,
         [] { return in_one_array(listed(sample(3'225, 88'881), 88'881, 1, MPI_FLOAT), 4); }},
        {"specfem3d_cm", set, specfem_cm},
        {"ragged", set, ragged},
        {"odd_bytes", set, odd_bytes},
        {"darray", set, darray},
    };
}

}  // namespace bench
