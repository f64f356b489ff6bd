#include "stream/stream.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>

#include "cuda/driver.hpp"
#include "peer/exports.hpp"

// The fat binary of stream_kernels.cu.
extern "C" const unsigned long long embedded_stream_kernels[];  // NOLINT(modernize-avoid-c-arrays)

namespace ucxvmm::stream {
namespace {

constexpr std::uint64_t kSecond = 1'000'000'000;
constexpr std::uint64_t kPatience = 10 * kSecond;

CUcontext context_of(CUstream stream) {
    CUcontext context = nullptr;
    if (const Status status = attempt([&] { UCXVMM_CUDA(cuStreamGetCtx, stream, &context); });
        !status.ok()) {
        throw Error(Code::argument,
                    "the value is no CUDA stream of a live context: ", status.cause);
    }
    return context;
}

void await_idle(CUstream stream, std::chrono::milliseconds longest) {
    const auto deadline = std::chrono::steady_clock::now() + longest;
    while (cuda::driver().cuStreamQuery(stream) == CUDA_ERROR_NOT_READY &&
           std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
    }
}

kernel::Board* board_in(const Block& block) {
    return reinterpret_cast<kernel::Board*>(layout::pointer_to(block.address));
}

}  // namespace

// Memory tells which context owns it, also where that is not the current one.
cuda::ContextPtr context_behind(CUstream stream, exec::Copier& copier) {
    const cuda::Current current(context_of(stream));
    cuda::HostPages page(static_cast<std::size_t>(getpagesize()));
    page.pin();
    memory::Mapping mapping = memory::mapping_at(layout::address_of(page.data()));
    UCXVMM_CUDA(cuCtxGetDevice, &mapping.device);
    return copier.context_of(mapping);
}

Supplies::Supplies(cuda::ContextPtr its_context, std::uint16_t its_number)
    : context(std::move(its_context)),
      number(its_number),
      device(context, Arena::Where::device),
      pinned(context, Arena::Where::pinned),
      ordered(context, Arena::Where::pinned),
      module(context, embedded_stream_kernels),
      repeated(context) {}

Stream::Stream(CUstream handle, std::shared_ptr<Supplies> supplies,
               std::shared_ptr<Service> service)
    : supplies_(std::move(supplies)),
      context_(supplies_->context),
      device(supplies_->device),
      pinned(supplies_->pinned),
      ordered(supplies_->ordered),
      multiprocessors(static_cast<std::uint32_t>(
          context_->attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT))),
      gpu(cuda::uuid_of(context_->device())),
      handle_(handle),
      own_context_(context_of(handle)),
      service_(std::move(service)),
      module_(supplies_->module),
      kernels_{module_.function("ucxvmm_stream_start"), module_.function("ucxvmm_stream_wait"),
               module_.function("ucxvmm_stream_allreduce")},
      board_(pinned.take(sizeof(kernel::Board))),
      finished_(zeros(sizeof(std::uint64_t))) {
    *board_in(board_) = {};
    service_->watch(board_in(board_));
    context_->add(*this);
}

Stream::~Stream() {
    context_->remove(*this);
    service_->unwatch(board_in(board_));
}

Stream::Call::Call(Stream& its_stream)
    : stream(its_stream), current_(stream.own_context_), graph_(cuda::graph_of(stream.handle_)) {
    if (stream.handle_ == CU_STREAM_PER_THREAD && stream.maker_ != std::this_thread::get_id()) {
        throw Error(Code::argument, "the stream is cudaStreamPerThread of another thread");
    }
}

// A launch that repeats goes as a graph, which takes the host a third of the time. That would run
// outside a green context.
void Stream::Call::launch(const Launch& shape, kernel::Frame& frame, std::size_t size) const {
    const auto timeout = static_cast<std::uint64_t>(settings().stream_timeout) * kSecond;
    const bool reports = shape.reports && !captured();
    frame.board = stream.board_.address;
    frame.finished = reports ? stream.finished_.address : 0;
    frame.timeout = timeout != 0 ? timeout : std::numeric_limits<std::uint64_t>::max();
    frame.patience = std::min(kPatience, frame.timeout / 2);
    void* all = &frame;
    const CUDA_KERNEL_NODE_PARAMS node =
        cuda::kernel_node(stream.kernels_.at(static_cast<std::size_t>(shape.kernel)), shape.blocks,
                          shape.threads, &all);
    CUgraphExec graph =
        captured() || stream.own_context_ != stream.context_->handle()
            ? nullptr
            : stream.supplies_->repeated.find(node, {static_cast<const char*>(all), size});
    if (graph != nullptr) {
        UCXVMM_CUDA(cuGraphLaunch, graph, stream.handle_);
    } else {
        UCXVMM_CUDA(cuLaunchKernel, node.func, shape.blocks, 1, 1, shape.threads, 1, 1, 0,
                    stream.handle_, &all, nullptr);
    }
    if (!captured()) {
        stream.launched_ += reports ? shape.blocks : 0;
        stream.unreported_ = !reports;
    }
}

// The low half of the word is compared, with its sign.
void Stream::Call::await(std::int64_t semaphore) const {
    UCXVMM_CUDA(cuStreamWaitValue32, stream.handle_, static_cast<CUdeviceptr>(semaphore), 0,
                CU_STREAM_WAIT_VALUE_GEQ);
}

// A captured copy would be made again by every replay. One from pageable memory may wait for the
// stream.
Block Stream::Call::upload(const std::function<Bytes(std::int64_t)>& make,
                           std::int64_t size) const {
    Block block = stream.device.take(size);
    const Bytes bytes = make(block.address);
    if (captured()) {
        stream.upload_now(block.address, bytes);
        return block;
    }
    const Block source = stream.pinned.take(size);
    std::ranges::copy(bytes, layout::pointer_to(source.address));
    UCXVMM_CUDA(cuMemcpyHtoDAsync, static_cast<CUdeviceptr>(block.address),
                layout::pointer_to(source.address), bytes.size(), stream.handle_);
    stream.retire(source.hold, stream.launched_ + 1);
    stream.retire(block.hold, stream.launched_ + 1);
    return block;
}

void Stream::Call::keep_in_graph(Hold hold) const {
    ++stream.graphs_;
    // The last reference to the stream must not end on the driver's thread.
    cuda::on_end_of(graph_, [owner = stream.shared_from_this(), hold = std::move(hold)]() mutable {
        Stream& self = *owner;
        const std::lock_guard lock(self.mutex_);
        --self.graphs_;
        self.from_graphs_.push_back(std::move(hold));
        self.from_graphs_.push_back(std::move(owner));
    });
}

void Stream::upload_now(std::int64_t to, const Bytes& bytes) const {
    const cuda::Current current(context_->handle());
    UCXVMM_CUDA(cuMemcpyHtoDAsync, static_cast<CUdeviceptr>(to), bytes.data(), bytes.size(),
                module_.stream());
    UCXVMM_CUDA(cuStreamSynchronize, module_.stream());
}

Block Stream::upload(const Bytes& bytes) {
    Block block = device.take(std::ssize(bytes));
    upload_now(block.address, bytes);
    return block;
}

Block Stream::zeros(std::int64_t size) {
    Block block = device.take(size);
    const cuda::Current current(context_->handle());
    UCXVMM_CUDA(cuMemsetD8Async, static_cast<CUdeviceptr>(block.address), 0,
                static_cast<std::size_t>(size), module_.stream());
    UCXVMM_CUDA(cuStreamSynchronize, module_.stream());
    return block;
}

std::uint64_t Stream::finished() const {
    return std::atomic_ref(board_in(board_)->finished).load(std::memory_order_acquire);
}

// The copy may share a hardware queue with a kernel that waits, so nothing waits long for it. A
// kernel's fault shows in every call, and so on our own stream too.
bool Stream::refresh() const {
    constexpr std::chrono::milliseconds kLongest{1};
    if (finished() == launched_) {
        return true;
    }
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;
    attempt([&] {
        if (!context_->alive()) {
            return;
        }
        const cuda::Current current(context_->handle());
        if ((result = cuda::driver().cuStreamQuery(module_.stream())) != CUDA_SUCCESS) {
            return;
        }
        result = cuda::driver().cuMemcpyDtoHAsync(&board_in(board_)->finished,
                                                  static_cast<CUdeviceptr>(finished_.address),
                                                  sizeof(std::uint64_t), module_.stream());
        await_idle(module_.stream(), kLongest);
    });
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY;
}

bool Stream::may_be_waiting() const {
    if (graphs_ == 0) {
        refresh();
    }
    return graphs_ > 0 || finished() < launched_;
}

// A try starts the copy of the count, unless an earlier one is under way. So the third has it.
void Stream::release_large() const {
    constexpr std::int64_t kLarge = peer::Exports::kLargeBytes;
    constexpr std::chrono::milliseconds kLongest{200};
    attempt([&] {
        for (int left = 2; graphs_ == 0 && context_->release_if_idle(kLarge) >= kLarge && left > 0;
             --left) {
            const cuda::Current current(context_->handle());
            await_idle(module_.stream(), kLongest);
        }
    });
}

bool Stream::idle() const {
    return !refresh() || finished() >= launched_;
}

void Stream::retire(Hold hold, std::uint64_t serial) {
    const std::lock_guard lock(mutex_);
    retired_.emplace_back(serial, std::move(hold));
}

// What is dropped may run the program's callbacks, so that happens without the lock.
void Stream::tidy(bool thoroughly) {
    constexpr std::size_t kMany = 64;
    std::vector<Hold> dropped;
    std::unique_lock lock(mutex_);
    if (retired_.size() > (thoroughly ? 0 : kMany) && retired_.front().first > finished()) {
        lock.unlock();  // the driver's own thread may be waiting for it
        refresh();
        lock.lock();
    }
    dropped.swap(from_graphs_);
    for (const std::uint64_t last = finished(); !retired_.empty() && retired_.front().first <= last;
         retired_.pop_front()) {
        dropped.push_back(std::move(retired_.front().second));
    }
}

void Stream::abandon() {
    tidy(false);
    std::exchange(kept_, {});
    decltype(retired_) dropped;
    const std::lock_guard lock(mutex_);
    dropped.swap(retired_);
}

void Stream::require_reach(const memory::Buffer& buffer) const {
    for (const auto& [mapping, part] : buffer.segments) {
        if (mapping.kind != memory::Kind::managed &&
            (mapping.device != context_->device() ||
             (mapping.context != nullptr && mapping.context != context_->handle()))) {
            throw Error(Code::buffer, "the ", name_of(mapping.kind), " memory at ",
                        Hex{mapping.addresses.begin}, " on GPU ", mapping.device,
                        " is not in the context of the stream, which is on GPU ",
                        context_->device());
        }
    }
}

bool Stream::reaches(const memory::Buffer& buffer) const {
    if (!buffer.on_host || buffer.touches_gpu()) {
        return !buffer.on_host;
    }
    const Range span = buffer.layout.span();
    const memory::Mapping mapping = memory::mapping_at(span.begin);
    return mapping.kind == memory::Kind::pinned && mapping.context == context_->handle() &&
           mapping.addresses.covers(span);
}

}  // namespace ucxvmm::stream
