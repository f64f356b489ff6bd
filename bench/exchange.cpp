#include "bench/exchange.hpp"

#include <cstring>
#include <utility>

extern "C" const unsigned long long embedded_plain_copy[];  // NOLINT(modernize-avoid-c-arrays)

namespace bench {
namespace {

// The size of the handles of PyTorch's expandable segments.
constexpr std::size_t kHandleBytes = std::size_t{20} << 20;
constexpr std::uint8_t kSentinel = 0xa5;

std::size_t total_bytes(const Workload& workload) {
    std::size_t bytes = 0;
    for (const Message& message : workload.messages) {
        bytes += message.sent.bytes();
    }
    return bytes;
}

std::int64_t address_of(const std::uint8_t* pointer) {
    return reinterpret_cast<std::intptr_t>(pointer);
}

CUstream stream() {
    static CUstream created = [] {
        CUstream one = nullptr;
        kit::check(cuStreamCreateWithPriority(&one, CU_STREAM_NON_BLOCKING, 0));
        return one;
    }();
    return created;
}

}  // namespace

Exchange::Exchange(Workload workload, kit::Kind kind, int rank)
    : workload_(std::move(workload)),
      rank_(rank),
      source_(kind, workload_.array_bytes, kHandleBytes),
      target_(kind, workload_.array_bytes, kHandleBytes),
      packed_out_(kind, total_bytes(workload_), kHandleBytes),
      packed_in_(kind, total_bytes(workload_), kHandleBytes) {
    source_.write(kit::pattern(source_.size(), static_cast<std::uint64_t>(rank)));
    std::size_t offset = 0;
    int parcel = -1;
    for (const Message& message : workload_.messages) {
        const std::size_t bytes = message.sent.bytes();
        const auto word = static_cast<std::uint32_t>(workload_.word);
        const auto words = static_cast<std::uint32_t>(bytes / word);
        const Pattern from = pattern_of(message.sent, source_);
        const Pattern to = pattern_of(message.received, target_);
        const Pattern out{address_of(packed_out_.data() + offset)};
        const Pattern in{address_of(packed_in_.data() + offset)};
        packs_[kSource].push_back({from, out, words, word});
        unpacks_[kSource].push_back({out, from, words, word});
        packs_[kTarget].push_back({to, in, words, word});
        unpacks_[kTarget].push_back({in, to, words, word});
        floors_.push_back({from, to, words, word});
        if (std::exchange(parcel, message.parcel) != message.parcel) {
            parcels_.push_back({offset, 0});
        }
        parcels_.back().bytes += static_cast<int>(bytes);
        offset += bytes;
    }
}

Pattern Exchange::pattern_of(const Shape& shape, const kit::Memory& array) {
    const auto words = [&](std::size_t bytes) {
        return static_cast<std::uint32_t>(bytes / workload_.word);
    };
    if (shape.fields.size() == 1 && shape.fields[0].block == shape.bytes()) {
        return {address_of(array.data() + shape.fields[0].offset)};
    }
    Pattern pattern{address_of(array.data())};
    std::uint32_t end = 0;
    for (const Blocks& blocks : shape.fields) {
        std::int64_t list = 0;
        if (!blocks.list.empty()) {
            const auto& memory = lists_.emplace_back(kit::Kind::device, blocks.list.size() * 4);
            kit::copy(memory.data(), blocks.list.data(), memory.size());
            list = address_of(memory.data());
        }
        end += words(blocks.bytes());
        pattern.fields[pattern.count++] = {end,
                                           words(blocks.offset),
                                           words(blocks.block),
                                           static_cast<std::uint32_t>(blocks.rows),
                                           words(blocks.row_stride),
                                           words(blocks.plane_stride),
                                           list};
    }
    return pattern;
}

void Exchange::launch_all(std::vector<PlainCopy>& copies) {
    static CUfunction kernel = kit::load_kernel(embedded_plain_copy, "plain_copy");
    for (PlainCopy& copy : copies) {
        void* argument = &copy;
        kit::check(cuLaunchKernel(kernel, (copy.words + 255) / 256, 1, 1, 256, 1, 1, 0, stream(),
                                  &argument, nullptr));
    }
    kit::check(cuStreamSynchronize(stream()));
}

Exchange::Operand Exchange::operand(Method method, Role role) const {
    if (method == Method::by_hand) {
        return {(role == kSource ? packed_out_ : packed_in_).data(), parcels_[0].bytes, MPI_BYTE};
    }
    const Shape& shape =
        role == kSource ? workload_.messages[0].sent : workload_.messages[0].received;
    return {(role == kSource ? source_ : target_).data(), shape.count, shape.type};
}

void Exchange::send(Method method, Role role) {
    if (method == Method::by_hand) {
        launch_all(packs_[role]);
    }
    const auto [data, count, type] = operand(method, role);
    MPI_Send(data, count, type, 1 - rank_, 0, MPI_COMM_WORLD);
}

void Exchange::receive(Method method, Role role) {
    const auto [data, count, type] = operand(method, role);
    MPI_Status status;
    MPI_Recv(data, count, type, 1 - rank_, 0, MPI_COMM_WORLD, &status);
    if (method == Method::by_hand) {
        launch_all(unpacks_[role]);
    }
}

void Exchange::all_at_once(Method method) {
    const bool typed = method == Method::datatype;
    const std::size_t count = typed ? workload_.messages.size() : parcels_.size();
    std::vector<MPI_Request> requests(2 * count);
    for (std::size_t i = 0; i < count; ++i) {
        const Shape& shape = workload_.messages[i].received;
        MPI_Irecv(typed ? target_.data() : packed_in_.data() + parcels_[i].offset,
                  typed ? shape.count : parcels_[i].bytes, typed ? shape.type : MPI_BYTE, 1 - rank_,
                  static_cast<int>(i), MPI_COMM_WORLD, &requests[i]);
    }
    if (!typed) {
        launch_all(packs_[kSource]);
    }
    for (std::size_t i = 0; i < count; ++i) {
        const Shape& shape = workload_.messages[i].sent;
        MPI_Isend(typed ? source_.data() : packed_out_.data() + parcels_[i].offset,
                  typed ? shape.count : parcels_[i].bytes, typed ? shape.type : MPI_BYTE, 1 - rank_,
                  static_cast<int>(i), MPI_COMM_WORLD, &requests[count + i]);
    }
    std::vector<MPI_Status> statuses(requests.size());
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data());
    if (!typed) {
        launch_all(unpacks_[kTarget]);
    }
}

void Exchange::run(Method method, bool echo) {
    if (method == Method::floor) {
        if (rank_ == 0) {
            launch_all(floors_);
        }
    } else if (workload_.messages.size() > 1) {
        all_at_once(method);
    } else if (rank_ == 0) {
        send(method, kSource);
        receive(method, echo ? kSource : kTarget);
    } else {
        receive(method, kTarget);
        send(method, echo ? kTarget : kSource);
    }
}

int Exchange::trips(Method method) const {
    return method != Method::floor && workload_.messages.size() == 1 ? 2 : 1;
}

void Exchange::clear() {
    target_.write(kit::Bytes(target_.size(), kSentinel));
}

bool Exchange::verify(Method method) const {
    kit::Bytes expected(target_.size(), kSentinel);
    if (method != Method::floor || rank_ == 0) {
        const int sender = method == Method::floor ? 0 : 1 - rank_;
        const kit::Bytes source = kit::pattern(source_.size(), static_cast<std::uint64_t>(sender));
        for (const auto& [sent, received, parcel] : workload_.messages) {
            kit::Bytes packed(sent.bytes());
            const auto size = static_cast<int>(packed.size());
            int in = 0;
            int out = 0;
            MPI_Pack(source.data(), sent.count, sent.type, packed.data(), size, &in, MPI_COMM_SELF);
            MPI_Unpack(packed.data(), size, &out, expected.data(), received.count, received.type,
                       MPI_COMM_SELF);
        }
    }
    return target_.read() == expected;
}

}  // namespace bench
