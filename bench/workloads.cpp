#include "bench/workloads.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>

#include "bench/applications.hpp"

namespace bench {
namespace {

using Triple = std::array<int, 3>;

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

Workload mesh(int points) {
    return in_one_array(listed(sample(points, 10 * points), 10 * points, 3, MPI_FLOAT), 4);
}

Workload particles() {
    const std::vector<int> chosen = sample(40'000, 400'000);
    std::vector<Member> members(6, listed(chosen, 400'000, 1, MPI_DOUBLE));
    members[0] = listed(chosen, 400'000, 3, MPI_DOUBLE);
    return same_on_both_sides(std::size_t{400'000} * 8 * 8, 8, end_to_end(members));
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

std::vector<NamedWorkload> synthetic() {
    return {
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
        {"mesh", "basic", [] { return mesh(100'000); }},
        {"particles", "basic", particles},
        {"transpose", "basic", [] { return same_on_both_sides(1 << 24, 16, columns()); }},
        {"records", "basic", records},
        {"columns_to_rows", "basic", columns_to_rows},
        {"halo26", "halo", halo26},
        {"contig_8K", "small", [] { return contiguous(8192); }},
        {"vec_8x1K", "small", [] { return vector(1024, 8); }},
        {"mesh_500", "small", [] { return mesh(500); }},
    };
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

int size_of(MPI_Datatype type) {
    int size = 0;
    MPI_Type_size(type, &size);
    return size;
}

Member listed(const std::vector<int>& chosen, int entries, int length, MPI_Datatype element) {
    MPI_Datatype entry = make(MPI_Type_contiguous, length, element);
    const std::size_t size = wide(size_of(entry));
    return {wide(entries) * size,
            make(MPI_Type_create_indexed_block, static_cast<int>(chosen.size()), 1, chosen.data(),
                 entry),
            {0, size, chosen.size(), size, 1, 0, chosen}};
}

Shape end_to_end(const std::vector<Member>& members) {
    Shape shape;
    std::vector<MPI_Aint> offsets;
    std::size_t offset = 0;
    for (const Member& member : members) {
        offsets.push_back(static_cast<MPI_Aint>(offset));
        shape.members.push_back(member.type);
        shape.fields.emplace_back(member.blocks).offset += offset;
        offset += member.array_bytes;
    }
    shape.type = make_struct(std::vector(members.size(), 1), offsets, shape.members);
    return shape;
}

Workload same_on_both_sides(std::size_t array_bytes, std::size_t word, const Shape& shape) {
    return {{array_bytes}, word, {{shape, shape}}};
}

Workload in_one_array(const Member& member, std::size_t word) {
    return same_on_both_sides(member.array_bytes, word, {member.type, 1, {member.blocks}});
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
    static const std::vector<NamedWorkload> all = [] {
        std::vector<NamedWorkload> both = synthetic();
        std::ranges::copy(applications(), std::back_inserter(both));
        return both;
    }();
    return all;
}

}  // namespace bench
