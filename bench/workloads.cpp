#include "bench/workloads.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>

namespace bench {
namespace {

using Triple = std::array<int, 3>;

Workload same_on_both_sides(std::size_t array_bytes, std::size_t word, const Shape& shape) {
    return {{array_bytes}, word, {{shape, shape}}};
}

Workload contiguous(int bytes) {
    return same_on_both_sides(wide(bytes), std::min(wide(bytes), std::size_t{16}),
                              {MPI_BYTE, bytes, {{0, wide(bytes)}}});
}

// Blocks of ints, every other one of which is sent.
Workload vector(int count, int block_bytes) {
    const std::size_t block = wide(block_bytes);
    return same_on_both_sides(
        2 * block * wide(count), std::min(block, std::size_t{16}),
        {make(MPI_Type_vector, count, block_bytes / 4, block_bytes / 2, MPI_INT),
         1,
         {{0, block, wide(count), 2 * block}}});
}

// Part of the cube of doubles that is `index` cubes into the array.
Shape box(int edge, Triple sizes, Triple starts, int index = 0) {
    const Triple all{edge * (index + 1), edge, edge};
    starts[0] += index * edge;
    const std::size_t row = wide(edge) * 8;
    const std::size_t offset =
        (wide(starts[0]) * wide(edge) + wide(starts[1])) * row + wide(starts[2]) * 8;
    return {make(MPI_Type_create_subarray, 3, all.data(), sizes.data(), starts.data(), MPI_ORDER_C,
                 MPI_DOUBLE),
            1,
            {{offset, wide(sizes[2]) * 8, wide(sizes[1]), row, wide(sizes[0]), row * wide(edge)}}};
}

Workload face(Triple sizes) {
    return same_on_both_sides(std::size_t{262} * 262 * 262 * 8, 8, box(262, sizes, {3, 3, 3}));
}

Workload mesh() {
    const std::vector<int> points = sample(100'000, 1'000'000);
    return same_on_both_sides(12'000'000, 4,
                              {make(MPI_Type_create_indexed_block, 100'000, 1, points.data(),
                                    make(MPI_Type_contiguous, 3, MPI_FLOAT)),
                               1,
                               {{0, 12, points.size(), 12, 1, 0, points}}});
}

Workload particles() {
    const std::vector<int> chosen = sample(40'000, 400'000);
    Shape shape;
    std::vector<MPI_Aint> offsets;
    std::vector<MPI_Datatype> types;
    std::size_t offset = 0;
    for (const int doubles : {3, 1, 1, 1, 1, 1}) {
        const std::size_t size = wide(doubles) * 8;
        offsets.push_back(static_cast<MPI_Aint>(offset));
        types.push_back(make(MPI_Type_create_indexed_block, 40'000, 1, chosen.data(),
                             make(MPI_Type_contiguous, doubles, MPI_DOUBLE)));
        shape.fields.push_back({offset, size, chosen.size(), size, 1, 0, chosen});
        offset += size * 400'000;
    }
    shape.type = make_struct(std::vector(types.size(), 1), offsets, types);
    return same_on_both_sides(offset, 8, shape);
}

Shape columns() {
    MPI_Datatype column = make(MPI_Type_vector, 1024, 1, 1024, MPI_C_DOUBLE_COMPLEX);
    return {make(MPI_Type_create_resized, column, 0, 16), 1024, {{0, 16, 1024, 16384, 1024, 16}}};
}

Workload columns_to_rows() {
    Workload workload = contiguous(1 << 24);
    workload.messages[0].sent = columns();
    return workload;
}

Workload records() {
    MPI_Datatype members = make_struct({3, 1}, {0, 48}, {MPI_DOUBLE, MPI_INT});
    return same_on_both_sides(6'400'000, 4,
                              {make(MPI_Type_create_resized, members, 0, 64),
                               100'000,
                               {{0, 24, 100'000, 64}, {48, 4, 100'000, 64}},
                               {},
                               {{0, 24, 100'000, 28}, {24, 4, 100'000, 28}}});
}

Workload halo26() {
    constexpr int kCells = 128;
    constexpr int kRadius = 3;
    constexpr int kEdge = kCells + 2 * kRadius;
    constexpr int kFields = 4;
    constexpr Triple kWidth{kRadius, kCells, kRadius};
    constexpr Triple kSent{kRadius, kRadius, kCells};
    constexpr Triple kReceived{kRadius + kCells, kRadius, 0};
    Workload workload{{std::size_t{kEdge} * kEdge * kEdge * 8 * kFields}, 8, {}};
    for (int direction = 0; direction < 27; ++direction) {
        const auto along = [&](const Triple& by_side) {
            return Triple{by_side.at(wide(direction / 9)), by_side.at(wide(direction / 3 % 3)),
                          by_side.at(wide(direction % 3))};
        };
        for (int field = 0; field < kFields && direction != 13; ++field) {
            workload.messages.push_back({box(kEdge, along(kWidth), along(kSent), field),
                                         box(kEdge, along(kWidth), along(kReceived), field),
                                         direction});
        }
    }
    return workload;
}

}  // namespace

std::size_t Shape::bytes() const {
    return std::accumulate(
        fields.begin(), fields.end(), std::size_t{0},
        [](std::size_t sum, const Blocks& field) { return sum + field.bytes(); });
}

std::size_t Workload::bytes() const {
    std::size_t total = 0;
    for (const Message& message : messages) {
        total += message.sent.bytes();
    }
    return total;
}

MPI_Datatype make_struct(const std::vector<int>& lengths, const std::vector<MPI_Aint>& offsets,
                         const std::vector<MPI_Datatype>& types) {
    return make(MPI_Type_create_struct, static_cast<int>(types.size()), lengths.data(),
                offsets.data(), types.data());
}

std::vector<int> sample(int count, int of) {
    std::vector<int> all(wide(of));
    std::iota(all.begin(), all.end(), 0);
    std::shuffle(all.begin(), all.end(), std::mt19937(static_cast<unsigned>(of)));
    all.resize(wide(count));
    return all;
}

Workload fft(int edge, int ranks) {
    const int rows = edge / ranks;
    const std::size_t row = wide(edge) * 16;
    const std::size_t tile_row = wide(rows) * 16;
    MPI_Datatype tile = make(MPI_Type_vector, rows, rows, edge, MPI_C_DOUBLE_COMPLEX);
    MPI_Datatype column = make(MPI_Type_vector, rows, 1, edge, MPI_C_DOUBLE_COMPLEX);
    const Shape sent{make(MPI_Type_create_resized, tile, 0, 16 * rows),
                     ranks,
                     {{0, tile_row, wide(rows), row, wide(ranks), tile_row}}};
    const Shape received{
        make(MPI_Type_contiguous, rows, make(MPI_Type_create_resized, column, 0, 16)),
        ranks,
        {{0, 16, wide(rows), row, wide(edge), 16}}};
    return {{wide(rows) * row}, 16, {{sent, received}}};
}

const NamedWorkload& find_workload(const std::string& name) {
    std::string names;
    for (const NamedWorkload& workload : workloads()) {
        if (workload.name == name) {
            return workload;
        }
        names += " " + workload.name;
    }
    throw std::invalid_argument("'" + name + "' is not one of the layouts:" + names);
}

const std::vector<NamedWorkload>& workloads() {
    static const std::vector<NamedWorkload> all = {
        {"contig_8B", "basic", [] { return contiguous(8); }},
        {"contig_64K", "basic", [] { return contiguous(1 << 16); }},
        {"contig_16M", "basic", [] { return contiguous(1 << 24); }},
        {"vec_16Kx16", "basic", [] { return vector(16, 16384); }},
        {"vec_8x128", "basic", [] { return vector(128, 8); }},
        {"vec_8x128K", "basic", [] { return vector(131072, 8); }},
        {"vec_512x32K", "basic", [] { return vector(32768, 512); }},
        {"face_x", "basic",
         [] {
             return face({256, 256, 3});
         }},
        {"face_y", "basic",
         [] {
             return face({256, 3, 256});
         }},
        {"mesh", "basic", mesh},
        {"particles", "basic", particles},
        {"transpose", "basic", [] { return same_on_both_sides(1 << 24, 16, columns()); }},
        {"records", "basic", records},
        {"columns_to_rows", "basic", columns_to_rows},
        {"halo26", "halo", halo26},
    };
    return all;
}

}  // namespace bench
