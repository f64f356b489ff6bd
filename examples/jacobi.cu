// A Jacobi solver on any number of ranks. All its iterations, with their halo exchanges and their
// residuals, are one CUDA graph. It checks the result against a run on one rank.
#include <cuda_runtime.h>
#include <mpi.h>

#include <array>
#include <cstdio>
#include <vector>

#include "examples/jacobi_cell.hpp"

#define CUDA(call)                                                          \
    if (const cudaError_t error = (call); error != cudaSuccess) {           \
        std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
        MPI_Abort(MPI_COMM_WORLD, 1);                                       \
    }

constexpr int kEdge = 96;  // of a rank's tile
constexpr int kIterations = 100;

// Doubles that are not negative are in the same order as their bits.
extern "C" __global__ void jacobi_step(const double* from, double* to, Tile tile,
                                       double* residual) {
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell < tile.cells()) {
        atomicMax(reinterpret_cast<long long*>(residual),
                  __double_as_longlong(update(from, to, tile, cell)));
    }
}

MPI_Comm on_stream(MPI_Comm parent, cudaStream_t stream) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof stream);
    MPIX_Stream mpi_stream;
    MPIX_Stream_create(info, &mpi_stream);
    MPI_Comm comm;
    MPIX_Stream_comm_create(parent, mpi_stream, &comm);
    MPIX_Stream_free(&mpi_stream);
    MPI_Info_free(&info);
    return comm;
}

using Halo = std::array<MPI_Request, 8>;

// The rows and columns go to MPI as they lie in the array.
Halo prepare_halo(double* u, Tile tile, MPI_Comm comm) {
    MPI_Datatype row, column;
    MPI_Type_contiguous(tile.columns, MPI_DOUBLE, &row);
    MPI_Type_vector(tile.rows, 1, tile.columns + 2, MPI_DOUBLE, &column);
    MPI_Type_commit(&row);
    MPI_Type_commit(&column);
    int up, down, left, right;
    MPI_Cart_shift(comm, 0, 1, &up, &down);
    MPI_Cart_shift(comm, 1, 1, &left, &right);
    Halo halo;
    MPI_Recv_init(u + tile.at(-1, 0), 1, row, up, 0, comm, &halo[0]);
    MPI_Recv_init(u + tile.at(tile.rows, 0), 1, row, down, 0, comm, &halo[1]);
    MPI_Recv_init(u + tile.at(0, -1), 1, column, left, 0, comm, &halo[2]);
    MPI_Recv_init(u + tile.at(0, tile.columns), 1, column, right, 0, comm, &halo[3]);
    MPI_Send_init(u + tile.at(0, 0), 1, row, up, 0, comm, &halo[4]);
    MPI_Send_init(u + tile.at(tile.rows - 1, 0), 1, row, down, 0, comm, &halo[5]);
    MPI_Send_init(u + tile.at(0, 0), 1, column, left, 0, comm, &halo[6]);
    MPI_Send_init(u + tile.at(0, tile.columns - 1), 1, column, right, 0, comm, &halo[7]);
    MPI_Type_free(&row);
    MPI_Type_free(&column);
    return halo;
}

void exchange(Halo& halo) {
    MPIX_Startall_enqueue(halo.size(), halo.data());
    MPIX_Waitall_enqueue(halo.size(), halo.data(), MPI_STATUSES_IGNORE);
}

struct Solution {
    Tile tile;
    int first_row, first_column;
    std::vector<double> u;
    std::vector<double> residuals = std::vector<double>(kIterations);
};

// The ranks of `parent` each take a tile, as a grid of `dims`.
Solution solve(MPI_Comm parent, std::array<int, 2> dims, Tile tile) {
    const int periodic[2] = {0, 0};
    int rank, place[2];
    MPI_Comm grid;
    MPI_Cart_create(parent, 2, dims.data(), periodic, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, place);
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MPI_Comm comm = on_stream(grid, stream);

    Solution result{tile, place[0] * tile.rows, place[1] * tile.columns,
                    std::vector<double>(tile.padded_cells())};
    for (int row = 0; row < tile.rows; ++row) {
        for (int column = 0; column < tile.columns; ++column) {
            result.u[tile.at(row, column)] =
                ((result.first_row + row) * 31 + (result.first_column + column) * 17) % 101;
        }
    }
    const size_t bytes = result.u.size() * sizeof(double);
    double *u[2], *residuals;
    Halo halos[2];
    CUDA(cudaMalloc(&residuals, kIterations * sizeof(double)));
    CUDA(cudaMemcpyAsync(residuals, result.residuals.data(), kIterations * sizeof(double),
                         cudaMemcpyDefault, stream));
    for (const int i : {0, 1}) {
        CUDA(cudaMalloc(&u[i], bytes));
        CUDA(cudaMemcpyAsync(u[i], result.u.data(), bytes, cudaMemcpyDefault, stream));
        halos[i] = prepare_halo(u[i], tile, comm);
        exchange(halos[i]);  // the first run matches the requests, and cannot be captured
    }

    cudaGraph_t graph;
    cudaGraphExec_t loop;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < kIterations; ++i) {
        jacobi_step<<<(tile.cells() + 255) / 256, 256, 0, stream>>>(u[i % 2], u[1 - i % 2], tile,
                                                                    residuals + i);
        exchange(halos[1 - i % 2]);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, residuals + i, 1, MPI_DOUBLE, MPI_MAX, comm);
    }
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiateWithFlags(&loop, graph, 0));
    CUDA(cudaGraphLaunch(loop, stream));
    CUDA(cudaStreamSynchronize(stream));

    CUDA(cudaMemcpy(result.u.data(), u[kIterations % 2], bytes, cudaMemcpyDefault));
    CUDA(cudaMemcpy(result.residuals.data(), residuals, kIterations * sizeof(double),
                    cudaMemcpyDefault));
    CUDA(cudaGraphExecDestroy(loop));
    CUDA(cudaGraphDestroy(graph));
    for (const int i : {0, 1}) {
        for (MPI_Request& request : halos[i]) {
            MPI_Request_free(&request);
        }
        CUDA(cudaFree(u[i]));
    }
    CUDA(cudaFree(residuals));
    MPI_Comm_free(&comm);
    MPI_Comm_free(&grid);
    CUDA(cudaStreamDestroy(stream));
    return result;
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks, devices = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CUDA(cudaGetDeviceCount(&devices));
    CUDA(cudaSetDevice(rank % devices));

    std::array<int, 2> dims{};
    MPI_Dims_create(ranks, 2, dims.data());
    const Solution part = solve(MPI_COMM_WORLD, dims, {kEdge, kEdge});
    const Solution whole = solve(MPI_COMM_SELF, {1, 1}, {dims[0] * kEdge, dims[1] * kEdge});

    int wrong = part.residuals != whole.residuals;
    for (int row = 0; row < kEdge; ++row) {
        for (int column = 0; column < kEdge; ++column) {
            wrong += part.u[part.tile.at(row, column)] !=
                     whole.u[whole.tile.at(part.first_row + row, part.first_column + column)];
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        std::printf(
            "jacobi: %d ranks, residual %.3g to %.3g in %d iterations; %d values differ from the "
            "run on one rank\n",
            ranks, part.residuals.front(), part.residuals.back(), kIterations, wrong);
    }
    MPI_Finalize();
    return wrong == 0 ? 0 : 1;
}
