// A periodic 3-D stencil on any number of ranks. The faces are MPI subarrays of the device array,
// and go to MPI as they are. Nothing here is particular to ucxvmm.
#include <cuda.h>
#include <mpi.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "examples/halo_stencil.hpp"

extern "C" const unsigned long long embedded_halo_kernel[];  // NOLINT(modernize-avoid-c-arrays)

namespace {

constexpr int kEdge = 64;
constexpr int kSteps = 20;
constexpr Box kBox{kEdge, kEdge, kEdge};
using Triple = std::array<int, 3>;

void check(CUresult result) {
    if (result != CUDA_SUCCESS) {
        const char* name = "unknown error";
        cuGetErrorName(result, &name);
        (void)std::fprintf(stderr, "halo: CUDA failed with %s\n", name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

// The layer at `index` along an axis, where 0 and kEdge + 1 are the ghost layers.
MPI_Datatype face(std::size_t axis, int index) {
    const Triple sizes{kEdge + 2, kEdge + 2, kEdge + 2};
    Triple subsizes{kEdge, kEdge, kEdge};
    Triple starts{1, 1, 1};
    subsizes[axis] = 1;
    starts[axis] = index;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(3, sizes.data(), subsizes.data(), starts.data(), MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

struct Shift {
    int to, from;
    MPI_Datatype inner, ghost;
};

std::vector<Shift> shifts_of(MPI_Comm grid) {
    std::vector<Shift> shifts;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        int below = 0;
        int above = 0;
        MPI_Cart_shift(grid, static_cast<int>(axis), 1, &below, &above);
        shifts.push_back({above, below, face(axis, kEdge), face(axis, 0)});
        shifts.push_back({below, above, face(axis, 1), face(axis, kEdge + 1)});
    }
    return shifts;
}

void exchange(void* field, const std::vector<Shift>& shifts, MPI_Comm grid) {
    std::array<MPI_Request, 12> requests{};
    for (std::size_t i = 0; i < shifts.size(); ++i) {
        const int tag = static_cast<int>(i);
        MPI_Irecv(field, 1, shifts[i].ghost, shifts[i].from, tag, grid, &requests[2 * i]);
        MPI_Isend(field, 1, shifts[i].inner, shifts[i].to, tag, grid, &requests[2 * i + 1]);
    }
    std::array<MPI_Status, 12> statuses{};
    MPI_Waitall(requests.size(), requests.data(), statuses.data());
}

template <class Visit>
void for_each_cell(Box box, int margin, Visit visit) {
    for (int z = -margin; z < box.nz + margin; ++z) {
        for (int y = -margin; y < box.ny + margin; ++y) {
            for (int x = -margin; x < box.nx + margin; ++x) {
                visit(z, y, x);
            }
        }
    }
}

std::vector<double> initial_field(Box box, Triple corner) {
    std::vector<double> field(static_cast<std::size_t>(box.padded_cells()));
    double* cells = field.data();
    for_each_cell(box, 0, [&](int z, int y, int x) {
        cells[box.at(z, y, x)] =
            ((corner[0] + z) * 31 + (corner[1] + y) * 17 + corner[2] + x) % 101;
    });
    return field;
}

std::vector<double> serial_run(Box all) {
    std::vector<double> now = initial_field(all, {});
    std::vector<double> next(now.size());
    for (int step = 0; step < kSteps; ++step, now.swap(next)) {
        double* cells = now.data();
        for_each_cell(all, 1, [&](int z, int y, int x) {
            cells[all.at(z, y, x)] =
                cells[all.at((z + all.nz) % all.nz, (y + all.ny) % all.ny, (x + all.nx) % all.nx)];
        });
        for (int cell = 0; cell < all.cells(); ++cell) {
            relax(cells, next.data(), all, cell);
        }
    }
    return now;
}

// Returns the seconds that the last exchange took.
double gpu_run(std::vector<double>& field, MPI_Comm grid) {
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    check(cuModuleLoadData(&module, embedded_halo_kernel));
    check(cuModuleGetFunction(&kernel, module, "halo_step"));
    const std::size_t bytes = field.size() * sizeof(double);
    CUdeviceptr now = 0;
    CUdeviceptr next = 0;
    check(cuMemAlloc(&now, bytes));
    check(cuMemAlloc(&next, bytes));
    check(cuMemcpy(now, reinterpret_cast<CUdeviceptr>(field.data()), bytes));

    std::vector<Shift> shifts = shifts_of(grid);
    double seconds = 0;
    for (int step = 0; step < kSteps; ++step, std::swap(now, next)) {
        check(cuCtxSynchronize());  // MPI knows nothing of streams
        MPI_Barrier(grid);          // only for the timing
        seconds = -MPI_Wtime();
        exchange(reinterpret_cast<void*>(now), shifts, grid);
        seconds += MPI_Wtime();
        Box box = kBox;
        std::array<void*, 3> arguments{&now, &next, &box};
        check(cuLaunchKernel(kernel, static_cast<unsigned>(box.cells() + 255) / 256, 1, 1, 256, 1,
                             1, 0, nullptr, arguments.data(), nullptr));
    }
    check(cuMemcpy(reinterpret_cast<CUdeviceptr>(field.data()), now, bytes));
    for (Shift& shift : shifts) {
        MPI_Type_free(&shift.inner);
        MPI_Type_free(&shift.ghost);
    }
    check(cuMemFree(now));
    check(cuMemFree(next));
    return seconds;
}

void use_a_gpu(int rank) {
    int devices = 0;
    CUdevice device = 0;
    CUcontext context = nullptr;
    check(cuInit(0));
    check(cuDeviceGetCount(&devices));
    check(cuDeviceGet(&device, rank % devices));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const bool timed = argc > 1 && std::strcmp(argv[1], "--time") == 0;
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    use_a_gpu(rank);

    Triple dims{};
    Triple place{};
    const Triple periodic{1, 1, 1};
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Dims_create(ranks, 3, dims.data());
    std::swap(dims[0], dims[2]);  // cut across x first, which gives the face of single doubles
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims.data(), periodic.data(), 0, &grid);
    MPI_Cart_coords(grid, rank, 3, place.data());
    const Triple corner{place[0] * kEdge, place[1] * kEdge, place[2] * kEdge};

    std::vector<double> field = initial_field(kBox, corner);
    const double seconds = gpu_run(field, grid);

    const Box all{dims[0] * kEdge, dims[1] * kEdge, dims[2] * kEdge};
    const std::vector<double> reference = serial_run(all);
    const double* ours = field.data();
    const double* theirs = reference.data();
    int wrong = 0;
    for_each_cell(kBox, 0, [&](int z, int y, int x) {
        wrong += static_cast<int>(ours[kBox.at(z, y, x)] !=
                                  theirs[all.at(corner[0] + z, corner[1] + y, corner[2] + x)]);
    });
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, grid);
    if (rank == 0) {
        std::printf("halo: %d ranks, %d steps: %d of %d cells differ from the serial run\n", ranks,
                    kSteps, wrong, all.cells());
        if (timed) {
            std::printf("halo: the last exchange of 6 faces took %.0f us\n", seconds * 1e6);
        }
    }
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return wrong == 0 ? 0 : 1;
}
