// The stencil, shared by the GPU kernel and the serial run that checks it.
#pragma once

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

// nz x ny x nx cells, stored with one ghost cell on every side.
struct Box {
    int nz, ny, nx;

    [[nodiscard]] ANYWHERE int cells() const { return nz * ny * nx; }
    [[nodiscard]] ANYWHERE int padded_cells() const { return (nz + 2) * (ny + 2) * (nx + 2); }
    [[nodiscard]] ANYWHERE int at(int z, int y, int x) const {
        return ((z + 1) * (ny + 2) + y + 1) * (nx + 2) + x + 1;
    }
};

// Sums and a power of two, so that the GPU and the CPU round alike.
ANYWHERE inline void relax(const double* from, double* to, Box box, int cell) {
    if (cell >= box.cells()) {
        return;
    }
    const int z = cell / (box.ny * box.nx);
    const int y = cell / box.nx % box.ny;
    const int x = cell % box.nx;
    const double centre = from[box.at(z, y, x)];
    to[box.at(z, y, x)] = (centre + centre + from[box.at(z - 1, y, x)] + from[box.at(z + 1, y, x)] +
                           from[box.at(z, y - 1, x)] + from[box.at(z, y + 1, x)] +
                           from[box.at(z, y, x - 1)] + from[box.at(z, y, x + 1)]) /
                          8;
}
