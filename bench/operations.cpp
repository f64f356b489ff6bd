#include "bench/operations.hpp"

#include <utility>

#include "bench/layout_work.hpp"

namespace bench {
namespace {

class OneMessage : public LayoutWork {
  public:
    OneMessage(Workload workload, kit::Kind kind, World world)
        : LayoutWork(std::move(workload), kind, world) {
        require(workload_.messages.size() == 1, "this operation takes a layout of one message");
    }

  protected:
    [[nodiscard]] const Message& message() const { return workload_.messages[0]; }
    [[nodiscard]] int size() const { return static_cast<int>(bytes()); }

    // By hand any order will do, but a floor's packed bytes must keep to MPI's.
    void adapt_to_packing(Side& side, const Shape& shape, Pattern& dense) const {
        if (!shape.interleaved.empty()) {
            dense = side.packed.pattern(shape.interleaved, workload_.word);
        }
    }
};

class Packing : public OneMessage {
  public:
    Packing(Workload workload, kit::Kind kind, World world)
        : OneMessage(std::move(workload), kind, world) {
        adapt_to_packing(source_, message().sent, source_.packs[0].to);
    }

    void run(Method method, bool /*echo*/) override {
        if (method == Method::floor) {
            return run_copies(kind_, source_.packs);
        }
        const auto [data, count, type] = source_.typed[0];
        int position = 0;
        MPI_Pack(data, count, type, source_.packed.at(0), size(), &position, MPI_COMM_SELF);
    }

    void clear() override { source_.packed.clear(); }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        return source_.packed.read() == pack_on_host(contents(source_.arrays, world_.rank).data(),
                                                     message().sent.count, message().sent.type);
    }
};

class Unpacking : public OneMessage {
  public:
    Unpacking(Workload workload, kit::Kind kind, World world)
        : OneMessage(std::move(workload), kind, world) {
        adapt_to_packing(target_, message().received, target_.unpacks[0].from);
    }

    void run(Method method, bool /*echo*/) override {
        if (method == Method::floor) {
            return run_copies(kind_, target_.unpacks);
        }
        const auto [data, count, type] = target_.typed[0];
        int position = 0;
        MPI_Unpack(target_.packed.at(0), size(), &position, data, count, type, MPI_COMM_SELF);
    }

    void clear() override {
        target_.arrays.clear();
        target_.packed.write(pack_on_host(contents(source_.arrays, world_.rank).data(),
                                          message().sent.count, message().sent.type));
    }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        return received_from(world_.rank);
    }
};

class FencedPut : public OneMessage {
  public:
    FencedPut(Workload workload, kit::Kind kind, World world)
        : OneMessage(std::move(workload), kind, world) {
        require(world.ranks == 2 && workload_.arrays.size() == 1,
                "a put takes two ranks and a layout in one array");
        MPI_Win_create(target_.arrays.at(0), static_cast<MPI_Aint>(target_.arrays.size()), 1,
                       MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    }

    ~FencedPut() override { MPI_Win_free(&window_); }

    void clear() override {
        OneMessage::clear();
        MPI_Win_fence(0, window_);
    }

    void run(Method /*method*/, bool /*echo*/) override {
        if (world_.rank == 0) {
            const auto [data, count, type] = source_.typed[0];
            const Shape& received = message().received;
            MPI_Put(data, count, type, 1, 0, received.count, received.type, window_);
        }
        MPI_Win_fence(0, window_);
    }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        return received_from(world_.rank == 1 ? std::optional(0) : std::nullopt);
    }

  private:
    MPI_Win window_ = MPI_WIN_NULL;
};

// Its shapes have an element for each rank.
class Alltoall : public OneMessage {
  public:
    using OneMessage::OneMessage;

    void run(Method method, bool /*echo*/) override {
        if (method == Method::datatype) {
            MPI_Alltoall(source_.arrays.at(0), 1, message().sent.type, target_.arrays.at(0), 1,
                         message().received.type, MPI_COMM_WORLD);
            return;
        }
        const int share = size() / world_.ranks;
        run_copies(kind_, source_.packs);
        MPI_Alltoall(source_.packed.at(0), share, MPI_BYTE, target_.packed.at(0), share, MPI_BYTE,
                     MPI_COMM_WORLD);
        run_copies(kind_, target_.unpacks);
    }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        const auto& [sent, received, parcel] = message();
        const auto share = static_cast<std::ptrdiff_t>(size() / world_.ranks);
        kit::Bytes arrived;
        for (int rank = 0; rank < world_.ranks; ++rank) {
            const kit::Bytes all =
                pack_on_host(contents(source_.arrays, rank).data(), sent.count, sent.type);
            const auto mine = all.begin() + world_.rank * share;
            arrived.insert(arrived.end(), mine, mine + share);
        }
        kit::Bytes expected(target_.arrays.size(), kSentinel);
        unpack_on_host(arrived, expected.data(), received.count, received.type);
        return target_.arrays.read() == expected;
    }
};

class Allreduce : public Work {
  public:
    Allreduce(std::size_t count, kit::Kind kind, World world)
        : count_(count), ranks_(world.ranks), mine_(kind, {count * 8}), sum_(kind, {count * 8}) {
        mine_.write(summands<double>(count, world.rank, world.rank));
    }

    void run(Method /*method*/, bool /*echo*/) override {
        MPI_Allreduce(mine_.at(0), sum_.at(0), static_cast<int>(count_), MPI_DOUBLE, MPI_SUM,
                      MPI_COMM_WORLD);
    }

    [[nodiscard]] std::size_t bytes() const override { return sum_.size(); }
    void clear() override { sum_.clear(); }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        return sum_.read() == summands<double>(count_, 0, ranks_ - 1);
    }

  private:
    std::size_t count_;
    int ranks_;
    Arrays mine_;
    Arrays sum_;
};

}  // namespace

std::unique_ptr<Work> packing(Workload workload, kit::Kind kind, World world) {
    return std::make_unique<Packing>(std::move(workload), kind, world);
}

std::unique_ptr<Work> unpacking(Workload workload, kit::Kind kind, World world) {
    return std::make_unique<Unpacking>(std::move(workload), kind, world);
}

std::unique_ptr<Work> fenced_put(Workload workload, kit::Kind kind, World world) {
    return std::make_unique<FencedPut>(std::move(workload), kind, world);
}

std::unique_ptr<Work> fft_alltoall(int edge, kit::Kind kind, World world) {
    require(edge % world.ranks == 0 && edge <= 8192,
            "the matrix's edge must be a multiple of the ranks, up to 8192");
    return std::make_unique<Alltoall>(fft(edge, world.ranks), kind, world);
}

std::unique_ptr<Work> allreduce(int bytes, kit::Kind kind, World world) {
    return std::make_unique<Allreduce>(wide(bytes) / 8, kind, world);
}

}  // namespace bench
