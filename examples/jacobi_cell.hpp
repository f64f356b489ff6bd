// The update of one cell, which the simulated driver of the tests runs too.
#pragma once

#include "examples/halo_stencil.hpp"

// rows x columns cells, stored with one ghost cell on every side.
struct Tile {
    int rows, columns;

    [[nodiscard]] ANYWHERE int cells() const { return rows * columns; }
    [[nodiscard]] ANYWHERE int padded_cells() const { return (rows + 2) * (columns + 2); }
    [[nodiscard]] ANYWHERE int at(int row, int column) const {
        return (row + 1) * (columns + 2) + column + 1;
    }
};

// Returns how much the cell has changed.
ANYWHERE inline double update(const double* from, double* to, Tile tile, int cell) {
    const int at = tile.at(cell / tile.columns, cell % tile.columns);
    const int row = tile.columns + 2;
    to[at] = (from[at - 1] + from[at + 1] + from[at - row] + from[at + row]) / 4;
    return to[at] > from[at] ? to[at] - from[at] : from[at] - to[at];
}
