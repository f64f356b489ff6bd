// Launches. A fat binary means nothing here: each kernel is found by name, and its own source,
// compiled for the host, runs one thread after another.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <string_view>

#include "bench/plain_copy.hpp"
#include "bench/solver/kernels.hpp"
#include "examples/halo_stencil.hpp"
#include "kernel/reduce_body.hpp"
#include "test/sim/address_space.hpp"
#include "test/sim/calls.hpp"
#include "test/sim/capture.hpp"
#include "test/sim/device.hpp"

using sim::call;
using sim::KernelMemory;
using sim::require;
namespace kernel = ucxvmm::kernel;

namespace {

struct Grid {
    unsigned blocks;
    unsigned threads;

    // Blocks run last to first, so that nothing comes to depend on their order.
    template <class Thread>
    void run(Thread thread) const {
        for (unsigned block = blocks; block-- > 0;) {
            for (unsigned i = 0; i < threads; ++i) {
                thread(block, i);
            }
        }
    }
};

using Work = std::function<void(const KernelMemory&)>;

template <class T>
T parameter(void** parameters, int index) {
    T value;
    std::memcpy(&value, parameters[index], sizeof(T));
    return value;
}

// One of the library's, each of which ends with a signal.
template <class Batch, void (*Run)(const KernelMemory&, const Batch&, std::uint32_t, std::uint32_t)>
Work signalling(Grid grid, void** parameters) {
    require(grid.threads == kernel::kThreads);
    return [grid, batch = parameter<Batch>(parameters, 0)](const KernelMemory& memory) {
        grid.run([&](unsigned block, unsigned thread) { Run(memory, batch, block, thread); });
        CUstream_st::count_as_done();
        const std::atomic_ref flag(memory.word<std::uint64_t>(batch.signal.flag));
        flag = batch.signal.serial != 0 ? batch.signal.serial : flag + 1;
    };
}

Work halo_step(Grid grid, void** parameters) {
    return [grid, from = parameter<CUdeviceptr>(parameters, 0),
            to = parameter<CUdeviceptr>(parameters, 1),
            box = parameter<Box>(parameters, 2)](const KernelMemory& memory) {
        const std::size_t bytes = static_cast<std::size_t>(box.padded_cells()) * sizeof(double);
        const auto* before = reinterpret_cast<const double*>(memory.at(from, bytes));
        auto* after = reinterpret_cast<double*>(memory.at(to, bytes));
        grid.run([&](unsigned block, unsigned thread) {
            relax(before, after, box, static_cast<int>(block * grid.threads + thread));
        });
    };
}

Work plain_copy(Grid grid, void** parameters) {
    return [grid, job = parameter<bench::PlainCopy>(parameters, 0)](const KernelMemory& memory) {
        grid.run([&](unsigned block, unsigned thread) {
            bench::copy_word(memory, job, block * grid.threads + thread);
        });
    };
}

// One of bench/steps.
template <class Job>
Work solver(Grid grid, void** parameters) {
    return [grid, job = parameter<Job>(parameters, 0)](const KernelMemory& memory) {
        grid.run([&](unsigned block, unsigned thread) { job.run(memory, block, thread); });
    };
}

// Spins until the host sets a word of pinned memory.
Work wait_for_flag(Grid /*grid*/, void** parameters) {
    return [flag = parameter<std::int64_t>(parameters, 0)](const KernelMemory& memory) {
        while (std::atomic_ref(memory.word<std::uint32_t>(flag)) == 0) {
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        }
    };
}

void launch(const Work& work, CUstream stream) {
    CUcontext context = sim::current_context();
    context->stream(stream)->enqueue([context, work] { work(KernelMemory(context->owner)); });
}

}  // namespace

struct CUfunc_st {
    std::string_view name;
    Work (*bind)(Grid grid, void** parameters);
};

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return call(__func__, [&] {
        constexpr std::uint32_t kFatBinaryMagic = 0xba55ed50;
        require(std::memcmp(image, &kFatBinaryMagic, 4) == 0, CUDA_ERROR_INVALID_IMAGE);
        sim::current_context()->drain();
        *module = reinterpret_cast<CUmodule>(sim::current_context());
    });
}

CUresult cuModuleUnload(CUmodule hmod) {
    return call(__func__,
                [&] { require(hmod == reinterpret_cast<CUmodule>(sim::current_context())); });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule /*module*/, const char* name) {
    static std::array<CUfunc_st, 12> kernels = {
        {{"ucxvmm_copy_one", signalling<kernel::Batch<1>, kernel::run_batch>},
         {"ucxvmm_copy_few", signalling<kernel::Batch<kernel::kFewJobs>, kernel::run_batch>},
         {"ucxvmm_copy_many", signalling<kernel::Batch<kernel::kBatchJobs>, kernel::run_batch>},
         {"ucxvmm_copy_listed", signalling<kernel::ListedBatch, kernel::run_listed>},
         {"ucxvmm_reduce", signalling<kernel::Reduction, kernel::run_reduction>},
         {"ucxvmm_allreduce", signalling<kernel::Allreduce, kernel::run_allreduce>},
         {"halo_step", halo_step},
         {"plain_copy", plain_copy},
         {"solver_stencil", solver<bench::Stencil>},
         {"solver_regions", solver<bench::RegionCopy>},
         {"solver_terms", solver<bench::Terms>},
         {"wait_for_flag", wait_for_flag}}};
    return call(__func__, [&] {
        *hfunc = std::find_if(kernels.begin(), kernels.end(),
                              [&](const CUfunc_st& kernel) { return kernel.name == name; });
        require(*hfunc != kernels.end(), CUDA_ERROR_NOT_FOUND);
    });
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned /*shared_bytes*/, CUstream hStream, void** kernelParams,
                        void** /*extra*/) {
    return call(__func__, [&] {
        require(gridDimX > 0 && blockDimX > 0 && gridDimY * gridDimZ * blockDimY * blockDimZ == 1);
        launch(f->bind({gridDimX, blockDimX}, kernelParams), hStream);
    });
}

CUresult cuGraphAddKernelNode(CUgraphNode* /*node*/, CUgraph hGraph,
                              const CUgraphNode* /*dependencies*/, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
    return call(__func__, [&] {
        require(numDependencies == 0 && !hGraph->kernel);
        hGraph->kernel = nodeParams->func->bind({nodeParams->gridDimX, nodeParams->blockDimX},
                                                nodeParams->kernelParams);
    });
}

// It counts and fails as its kernel's launch too, so that tests need not know which is made.
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    return call(__func__, [&] {
        sim::enter("cuLaunchKernel");
        launch(hGraphExec->kernel, hStream);
    });
}
