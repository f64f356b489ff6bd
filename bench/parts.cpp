// Google Benchmarks of the library's parts, without MPI.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "exec/copier.hpp"
#include "layout/constructors.hpp"
#include "memory/classify.hpp"
#include "peer/exports.hpp"
#include "test/support/gpu.hpp"

namespace {

using namespace ucxvmm;
using benchmark::State;
using kit::Kind;
using layout::Layout;

constexpr std::int64_t kMebibyte = 1 << 20;

layout::Element bytes(std::int64_t size) {
    return {{0, layout::make_block(size)}, size};
}

memory::Buffer classify(const Layout& layout, const std::uint8_t* origin) {
    return memory::classify(layout.shifted(reinterpret_cast<std::intptr_t>(origin)),
                            {0, layout.size()});
}

exec::Copier& copier() {
    static auto* const kept = new exec::Copier;  // the driver may be gone before a static is
    return *kept;
}

// Every other block of two arrays. Each starts some bytes off a 256-byte boundary.
struct Strided {
    Strided(std::int64_t block_bytes, std::int64_t shift, std::int64_t target_shift,
            std::int64_t size)
        : block(static_cast<std::size_t>(block_bytes)),
          layout(layout::hvector(size / block_bytes, 1, 2 * block_bytes, bytes(block_bytes))),
          source(Kind::device, static_cast<std::size_t>(2 * layout.size() + shift)),
          target(Kind::device, static_cast<std::size_t>(2 * layout.size() + target_shift)),
          start(source.data() + shift),
          target_start(target.data() + target_shift),
          from(classify(layout, start)),
          to(classify(layout, target_start)) {}

    void copy() const { copier().copy(from, 0, to, 0, layout.size()); }

    // A mebibyte at each end, gaps included: all of a gibibyte would take seconds.
    void check() const {
        const auto span = static_cast<std::size_t>(2 * layout.size());
        const std::size_t window = std::min<std::size_t>(span, kMebibyte);
        const kit::Bytes sent = kit::pattern(window, 1);
        for (const std::size_t offset : {std::size_t{0}, span - window}) {
            kit::Bytes expected = kit::pattern(window, 2);
            kit::copy(start + offset, sent.data(), window);
            kit::copy(target_start + offset, expected.data(), window);
            copy();
            for (std::size_t i = 0; i < window; ++i) {
                expected[i] = (offset + i) / block % 2 == 0 ? sent[i] : expected[i];
            }
            kit::Bytes found(window);
            kit::copy(found.data(), target_start + offset, window);
            if (found != expected) {
                throw std::runtime_error("wrong bytes in blocks of " + std::to_string(block));
            }
        }
    }

    std::size_t block;
    Layout layout;
    kit::Memory source;
    kit::Memory target;
    std::uint8_t* start;
    std::uint8_t* target_start;
    memory::Buffer from;
    memory::Buffer to;
};

void kernel(State& state) {
    const Strided arrays(state.range(0), state.range(1), state.range(2), state.range(3));
    arrays.check();
    while (state.KeepRunning()) {
        arrays.copy();
    }
    state.SetBytesProcessed(state.iterations() * arrays.layout.size());
}

void driver_copy(State& state) {
    const kit::Memory from(Kind::device, static_cast<std::size_t>(state.range(0)));
    const kit::Memory to(Kind::device, from.size());
    kit::copy(to.data(), from.data(), from.size());
    while (state.KeepRunning()) {
        kit::copy(to.data(), from.data(), from.size());
    }
    state.SetBytesProcessed(state.iterations() * state.range(0));
}

void compile_regular(State& state) {
    while (state.KeepRunning()) {
        const Layout row = layout::hvector(state.range(0), 3, 64, bytes(8));
        benchmark::DoNotOptimize(layout::contiguous(7, {row, 100 * state.range(0)}));
    }
}

// Blocks of one to three ints, in random order.
struct Irregular {
    explicit Irregular(std::int64_t count) : starts(static_cast<std::size_t>(count)) {
        std::iota(starts.begin(), starts.end(), 0);
        std::shuffle(starts.begin(), starts.end(), std::mt19937(1));
        for (const std::int64_t start : starts) {
            lengths.push_back(1 + start % 3);
        }
    }

    [[nodiscard]] Layout compile() const { return layout::indexed(lengths, starts, 16, bytes(4)); }

    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> lengths;
};

void compile_irregular(State& state) {
    const Irregular blocks(state.range(0));
    const std::int64_t before = kit::heap_bytes();
    const Layout kept = blocks.compile();
    state.counters["heap_bytes"] = static_cast<double>(kit::heap_bytes() - before);
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(blocks.compile());
    }
}

void classify_pointer(State& state, Kind kind) {
    const kit::Memory memory(kind, kMebibyte);
    const Layout page = bytes(4096).layout;
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(classify(page, memory.data()));
    }
}

// Offers a peer an allocation that it knows, among others.
void export_hit(State& state) {
    peer::Exports exports;
    std::list<kit::Memory> allocations;
    std::vector<memory::Mapping> last;
    for (std::int64_t i = 0; i < state.range(0); ++i) {
        const kit::Memory& memory = allocations.emplace_back(Kind::device, 4096);
        last = {classify(bytes(1).layout, memory.data()).segments.at(0).mapping};
        exports.share(last, 1);
    }
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(exports.share(last, 1));
    }
}

// Copies 16 bytes of an irregular layout that the GPU already has.
void layout_hit(State& state) {
    const Layout layout = Irregular(state.range(0)).compile();
    const kit::Memory source(Kind::device, static_cast<std::size_t>(layout.span().end));
    const kit::Memory target(Kind::device, source.size());
    const memory::Buffer from = classify(layout, source.data());
    const memory::Buffer to = classify(layout, target.data());
    copier().copy(from, 0, to, 0, layout.size());
    while (state.KeepRunning()) {
        copier().copy(from, 0, to, 0, 16);
    }
}

void register_all(bool timed) {
    const auto add = [&](const std::string& name, auto... call) {
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it
        auto* added = benchmark::RegisterBenchmark(name.c_str(), call...);
        added->UseRealTime()->Unit(benchmark::kMicrosecond);
        return timed ? added : added->Iterations(1);
    };
    std::vector<std::int64_t> sizes{kMebibyte / 16};
    if (timed) {
        sizes.insert(sizes.end(), {16 * kMebibyte, 1024 * kMebibyte});
    }
    add("cuMemcpy", driver_copy)->ArgName("size")->ArgsProduct({sizes});
    add("kernel", kernel)
        ->ArgNames({"block", "shift", "target_shift", "size"})
        ->ArgsProduct({{3, 4, 8, 16, 64, 512, 4096, 65536}, {0, 4, 1}, {0, 1}, sizes});
    add("compile_regular", compile_regular)->Arg(10)->Arg(100'000)->Arg(1'000'000'000);
    add("compile_irregular", compile_irregular)->Arg(100'000)->Arg(1'000'000);
    for (const Kind kind :
         {Kind::host, Kind::pinned, Kind::device, Kind::pool, Kind::managed, Kind::vmm}) {
        add("classify/" + std::string(kit::kKindNames.at(static_cast<std::size_t>(kind))),
            classify_pointer, kind);
    }
    add("export_hit", export_hit)->Arg(1)->Arg(1000);
    add("layout_hit", layout_hit)->Arg(1000)->Arg(100'000);
}

class NamesOnly : public benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }

    void ReportRuns(const std::vector<Run>& runs) override {
        for (const Run& run : runs) {
            std::printf("%s: ran\n", run.benchmark_name().c_str());
        }
    }
};

}  // namespace

int main(int argc, char** argv) try {
    const bool timed = argc != 2 || std::string(argv[1]) != "--check-only";
    if (timed) {
        benchmark::Initialize(&argc, argv);
        if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
            return 2;
        }
    }
    if (kit::gpu_count() == 0 || (timed && kit::simulated())) {
        throw std::runtime_error("there is no GPU to time; --check-only, by itself, times nothing");
    }
    kit::use_gpu(0);
    register_all(timed);
    NamesOnly names;
    return benchmark::RunSpecifiedBenchmarks(timed ? nullptr : &names) > 0 ? 0 : 2;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "parts: %s\n", error.what());
    return 1;
}
