#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "base/error.hpp"
#include "layout/constructors.hpp"
#include "layout/wire.hpp"
#include "test/unit/random_layout.hpp"

namespace ucxvmm::layout {
namespace {

using List = std::vector<std::int64_t>;

Element basic(std::int64_t size) {
    return {bytes_at(0, size), size};
}

TEST(Layout, KeepsTheOrderOfEveryByte) {
    kit::for_all([](const kit::Draw& draw) {
        const Sample sample = random_layout(draw);
        const auto [low, high] = std::minmax_element(sample.offsets.begin(), sample.offsets.end());
        if (sample.layout.span() != Range{*low, *high + 1}) {
            return "wrong span";
        }
        return offsets_of(sample.layout) == sample.offsets ? "" : "wrong offsets";
    });
}

TEST(Layout, SlicesAtAnyByte) {
    kit::for_all([](const kit::Draw& draw) {
        const Sample sample = random_layout(draw);
        const int end = draw(0, static_cast<int>(sample.offsets.size()));
        const int begin = draw(0, end);
        const List expected(sample.offsets.begin() + begin, sample.offsets.begin() + end);
        return offsets_of(slice(sample.layout, {begin, end})) == expected ? "" : "wrong slice";
    });
}

TEST(Layout, OneShapeHasOneFormHoweverItIsSpelled) {
    // 3 planes of 4 rows of 2 doubles, in an array of 5 x 6 x 7.
    const Element number = basic(8);
    List rows;
    List cells;
    for (std::int64_t row = 0; row < 12; ++row) {
        rows.push_back(row / 4 * 42 + row % 4 * 7);
        cells.insert(cells.end(), {rows.back(), rows.back() + 1});
    }
    const Element plane{hvector(4, 2, 56, number), 336};
    const Element two_planes{contiguous(2, plane), 672};
    const Layout expected = contiguous(3, plane);
    ASSERT_EQ(expected.node->depth, 2);

    for (const Layout& spelling : {
             subarray(List{5, 6, 7}, List{3, 4, 2}, List{0, 0, 0}, Order::c, number),
             subarray(List{7, 6, 5}, List{2, 4, 3}, List{0, 0, 0}, Order::fortran, number),
             indexed_block(2, rows, 8, number),
             indexed_block(1, cells, 8, number),
             indexed(List(12, 2), rows, 8, number),
             structure(List(12, 2), List{0, 56, 112, 168, 336, 392, 448, 504, 672, 728, 784, 840},
                       std::vector(12, number)),
             structure(List{1, 0, 1}, List{0, 5, 672}, std::array{two_planes, number, plane}),
         }) {
        EXPECT_TRUE(same_shape(*spelling.node, *expected.node));
        EXPECT_EQ(spelling.origin, 0);
    }
}

TEST(Layout, DoesNotSortStrides) {
    const Layout columns = repeat(2, 4, repeat(2, 8, bytes_at(0, 1)));
    EXPECT_EQ(offsets_of(columns), (List{0, 8, 4, 12}));
    EXPECT_EQ(offsets_of(repeat(3, -1, bytes_at(0, 1))), (List{0, -1, -2}));
}

TEST(Layout, RandomNeighboursStayATable) {
    const Layout layout = indexed_block(3, List{5, 6, 1, 9, 3}, 12, basic(4));
    EXPECT_EQ(layout.node->shape, Shape::table);
    EXPECT_EQ(layout.node->child->size, 12);
}

TEST(Layout, ABillionBlocksTakeAFewWords) {
    const Layout layout = hvector(1'000'000'000, 1, 16, basic(8));
    Bytes wire;
    Writer out(wire);
    Encoder().encode(layout, out);
    EXPECT_LT(wire.size(), 64U);
    EXPECT_EQ(slice(layout, {7'999'999'999, 8'000'000'000}).origin, 15'999'999'991);
}

TEST(Layout, ACyclicDarrayEndsInAShortBlock) {
    const std::array axis{DistributedAxis{11, Distribution::cyclic, 2, 2}};
    EXPECT_EQ(offsets_of(darray(0, axis, Order::c, basic(1))), (List{0, 1, 4, 5, 8, 9}));
    EXPECT_EQ(offsets_of(darray(1, axis, Order::c, basic(1))), (List{2, 3, 6, 7, 10}));
}

TEST(Layout, RefusesWhatWouldOverflow) {
    const std::int64_t huge = std::int64_t{1} << 40;
    EXPECT_THROW(repeat(huge, huge, bytes_at(0, 1)), Error);
    EXPECT_THROW(repeat(huge, 0, bytes_at(0, huge)), Error);
}

TEST(Layout, RefusesEndlessNesting) {
    Layout layout = bytes_at(0, 1);
    const auto deepen = [&] {
        for (int i = 0; i <= kMaxDepth; ++i) {
            layout = {0, make_stride(1, 0, layout.node)};
        }
    };
    EXPECT_THROW(deepen(), Error);
}

Bytes encoded(Encoder& encoder, const Layout& layout) {
    Bytes wire;
    Writer out(wire);
    encoder.encode(layout, out);
    return wire;
}

Layout decoded(Decoder& decoder, const Bytes& wire) {
    Reader in(wire);
    return decoder.decode(in);
}

Layout squares(std::int64_t count) {
    List offsets;
    for (std::int64_t i = 0; i < count; ++i) {
        offsets.push_back(i * i);
    }
    return repeat_at(offsets, bytes_at(0, 1));
}

TEST(LayoutWire, ArrivesTheSame) {
    Encoder encoder;
    Decoder decoder;
    kit::for_all([&](const kit::Draw& draw) {
        const Sample sample = random_layout(draw);
        const bool first =
            offsets_of(decoded(decoder, encoded(encoder, sample.layout))) == sample.offsets;
        const bool again =
            offsets_of(decoded(decoder, encoded(encoder, sample.layout))) == sample.offsets;
        return first && again ? "" : "changed on the wire";
    });
}

TEST(LayoutWire, ATableTravelsOnce) {
    Encoder encoder;
    const Layout table = squares(1000);
    EXPECT_GT(encoded(encoder, table).size(), 8000U);
    EXPECT_LT(encoded(encoder, repeat(7, 1 << 20, table)).size(), 64U);
}

TEST(LayoutWire, ThePeerForgetsFreedTables) {
    Encoder encoder;
    Decoder decoder;
    for (int round = 0; round < 100; ++round) {
        decoded(decoder, encoded(encoder, squares(5)));
    }
    EXPECT_EQ(decoder.remembered(), 1U);
}

TEST(LayoutWire, RefusesAMessageThatIsCutShort) {
    Encoder encoder;
    const Bytes wire = encoded(encoder, sequence({squares(5), bytes_at(100, 3)}));
    for (auto end = wire.begin(); end != wire.end(); ++end) {
        Decoder decoder;
        EXPECT_THROW(decoded(decoder, {wire.begin(), end}), Error);
    }
}

}  // namespace
}  // namespace ucxvmm::layout
