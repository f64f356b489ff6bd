#include "bench/solver/flags.hpp"

#include <exception>
#include <utility>

namespace bench {
namespace {

class Replayed : public Solver {
  public:
    explicit Replayed(std::unique_ptr<Solver> solver)
        : Solver(solver->steps()), solver_(std::move(solver)) {
        CUgraph graph = nullptr;
        kit::check(cuStreamBeginCapture(solver_stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        solver_->round();
        kit::check(cuStreamEndCapture(solver_stream(), &graph));
        kit::check(cuGraphInstantiateWithFlags(&graph_, graph, 0));
        kit::check(cuGraphDestroy(graph));
    }
    ~Replayed() override { cuGraphExecDestroy(graph_); }

    void step(int number) override { solver_->step(number); }
    void round() override { kit::check(cuGraphLaunch(graph_, solver_stream())); }
    [[nodiscard]] bool verify() override { return solver_->verify(); }
    [[nodiscard]] std::size_t bytes() const override { return solver_->bytes(); }

  private:
    std::unique_ptr<Solver> solver_;
    CUgraphExec graph_ = nullptr;
};

int ranks_on_node() {
    MPI_Comm node = MPI_COMM_NULL;
    int ranks = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &ranks);
    MPI_Comm_free(&node);
    return ranks;
}

}  // namespace

bool flags_can_run(const Setting& setting) {
    return !kit::simulated() && setting.kind == kit::Kind::device &&
           ranks_on_node() == setting.world.ranks &&
           std::cmp_less_equal(setting.world.ranks, kMostFlagRanks);
}

std::uint32_t resident_blocks() {
    CUdevice device = 0;
    int processors = 0;
    int threads = 0;
    kit::check(cuCtxGetDevice(&device));
    kit::check(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    kit::check(
        cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device));
    return static_cast<std::uint32_t>(processors * threads) / kBlockThreads;
}

Mapped::Mapped(const kit::Memory& ours, World world) {
    const auto own = static_cast<CUdeviceptr>(address_of(ours));
    CUipcMemHandle handle{};
    kit::check(cuIpcGetMemHandle(&handle, own));
    std::vector<CUipcMemHandle> handles(static_cast<std::size_t>(world.ranks));
    MPI_Allgather(&handle, sizeof handle, MPI_BYTE, handles.data(), sizeof handle, MPI_BYTE,
                  MPI_COMM_WORLD);
    for (int rank = 0; const CUipcMemHandle& theirs : handles) {
        CUdeviceptr address = own;
        if (rank++ != world.rank) {
            kit::check(cuIpcOpenMemHandle(&address, theirs, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
            opened_.push_back(address);
        }
        addresses_.push_back(address);
    }
}

Mapped::~Mapped() {
    for (const CUdeviceptr address : opened_) {
        cuIpcCloseMemHandle(address);
    }
    if (std::uncaught_exceptions() == 0) {
        MPI_Barrier(MPI_COMM_WORLD);  // an owner may free only what nobody maps
    }
}

std::unique_ptr<Solver> replayed(std::unique_ptr<Solver> solver) {
    return std::make_unique<Replayed>(std::move(solver));
}

}  // namespace bench
