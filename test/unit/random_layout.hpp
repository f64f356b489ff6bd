#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "layout/blocks.hpp"
#include "layout/canonical.hpp"
#include "test/support/draw.hpp"

namespace ucxvmm::layout {

// A layout, and the offset of each of its bytes worked out without it. No two bytes overlap.
struct Sample {
    Layout layout;
    std::vector<std::int64_t> offsets;

    void append(const Sample& part, std::int64_t by) {
        for (const std::int64_t offset : part.offsets) {
            offsets.push_back(offset + by);
        }
    }
};

inline Sample random_layout(const kit::Draw& draw, int depth, int unit) {
    Sample sample;
    const int shape = depth == 0 ? 0 : draw(0, 3);
    if (shape == 0) {
        sample.layout = bytes_at(std::int64_t{draw(-2, 2)} * unit, std::int64_t{draw(1, 5)} * unit);
        for (std::int64_t i = 0; i < sample.layout.size(); ++i) {
            sample.offsets.push_back(sample.layout.origin + i);
        }
        return sample;
    }
    Sample part = random_layout(draw, depth - 1, unit);
    const std::int64_t pitch =
        (part.layout.span().size() + std::int64_t{draw(0, 2)} * unit) * (draw(0, 3) == 3 ? -1 : 1);
    std::vector<std::int64_t> places;
    std::vector<Layout> parts;
    std::int64_t next = 0;
    for (int i = 0, count = draw(1, 6); i < count; ++i) {
        if (shape == 3) {
            part = random_layout(draw, depth - 1, unit);
            const std::int64_t by = next - part.layout.span().begin;
            next += part.layout.span().size() + std::int64_t{draw(0, 2)} * unit;
            parts.push_back(part.layout.shifted(by));
            sample.append(part, by);
        } else {
            places.insert(places.begin() + (shape == 1 ? i : draw(0, i)), i * pitch);
        }
    }
    for (const std::int64_t place : places) {
        sample.append(part, place);
    }
    sample.layout = shape == 1   ? repeat(std::ssize(places), pitch, part.layout)
                    : shape == 2 ? repeat_at(places, part.layout)
                                 : sequence(parts);
    return sample;
}

inline Sample random_layout(const kit::Draw& draw) {
    const int unit = draw(0, 5) == 5 ? 3 : 1 << draw(0, 4);
    return random_layout(draw, draw(0, 4), unit);
}

inline std::vector<std::int64_t> offsets_of(const Layout& layout) {
    std::vector<std::int64_t> offsets;
    for_each_block(layout, {0, layout.size()},
                   [&](std::int64_t at, std::int64_t, std::int64_t size) {
                       for (std::int64_t i = 0; i < size; ++i) {
                           offsets.push_back(at + i);
                       }
                   });
    return offsets;
}

}  // namespace ucxvmm::layout
