// ucxvmm-check: tries each kind of memory between each pair of a job's ranks.
#include <dlfcn.h>

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "acceptance/job.hpp"
#include "acceptance/pair.hpp"
#include "base/error.hpp"
#include "bench/program.hpp"

namespace ucxvmm::check {
namespace {

// UCX looks for the context in MPI_Init, so this comes first.
void choose_gpu(Rank& self) {
    if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
        throw std::runtime_error(text("there is no CUDA driver: ", dlerror()));
    }
    try {
        kit::check(cuInit(0));
        const int device = bench::rank_on_node() % std::max(kit::gpu_count(), 1);
        kit::use_gpu(device);
        std::array<char, 256> name{};
        CUuuid uuid{};
        kit::check(cuDeviceGetName(name.data(), name.size(), device));
        kit::check(cuDeviceGetUuid(&uuid, device));
        kit::check(cuDriverGetVersion(&self.driver));
        for (const char byte : uuid.bytes) {
            self.uuid += text(std::hex, std::setw(2), std::setfill('0'), byte & 0xff);
        }
        self.gpu = name.data();
        self.simulated = kit::simulated();
    } catch (const std::runtime_error& error) {
        throw std::runtime_error(text("there is no GPU to use: ", error.what()));
    }
}

int run(int argc, char** argv, Watchdog& watchdog) {
    Options options;
    Rank self;
    try {
        options = parse(argc, argv);
        if (options.help) {
            std::cout << (bench::rank_on_node() == 0 ? kUsage : "");
            return 0;
        }
        choose_gpu(self);
    } catch (const std::invalid_argument& error) {
        self.obstacle = text(error.what(), "; see --help");
    } catch (const std::runtime_error& error) {
        self.obstacle = error.what();
    }
    listen_to_library();
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
    int length = 0;
    MPI_Get_processor_name(host.data(), &length);
    self.host = host.data();

    const int status = run_job(options, self, watchdog);
    MPI_Finalize();
    return status;
}

}  // namespace
}  // namespace ucxvmm::check

int main(int argc, char** argv) {
    ucxvmm::check::Watchdog watchdog;
    try {
        return ucxvmm::check::run(argc, argv, watchdog);
    } catch (const std::exception& error) {
        watchdog.give_up(error.what());
    }
}
