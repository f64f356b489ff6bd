#include "bench/first_use.hpp"

#include <algorithm>

#include "bench/arrays.hpp"

namespace bench {
namespace {

class FirstUse : public Work {
  public:
    FirstUse(int blocks, bool regular, kit::Kind kind, World world)
        : blocks_(blocks), rank_(world.rank), array_(kind, {wide(blocks) * (regular ? 8 : 32)}) {
        require(world.ranks == 2, "it takes two ranks");
        for (const int slot : regular ? std::vector<int>() : sample(blocks, 2 * blocks)) {
            starts_.push_back(4 * slot);
            lengths_.push_back(1 + slot % 3);
        }
    }

    ~FirstUse() override { free_type(); }

    void prepare() override {
        free_type();
        if (starts_.empty()) {
            MPI_Type_vector(blocks_, 1, 2, MPI_INT, &type_);
        } else {
            std::rotate(starts_.begin(), starts_.begin() + 1, starts_.end());
            MPI_Type_indexed(blocks_, lengths_.data(), starts_.data(), MPI_INT, &type_);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }

    void run(Method /*method*/, bool /*echo*/) override {
        MPI_Type_commit(&type_);
        MPI_Status status;
        if (rank_ == 0) {
            MPI_Send(array_.at(0), 1, type_, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(array_.at(0), 1, type_, 0, 0, MPI_COMM_WORLD, &status);
        }
    }

    [[nodiscard]] std::size_t bytes() const override { return wide(size_of(type_)); }

    void clear() override { array_.write(before(rank_)); }

    [[nodiscard]] bool verify(Method /*method*/) const override {
        kit::Bytes expected = before(rank_);
        unpack_on_host(pack_on_host(before(0).data(), 1, type_), expected.data(), 1, type_);
        return array_.read() == expected;
    }

  private:
    [[nodiscard]] kit::Bytes before(int rank) const {
        return kit::pattern(array_.size(), wide(rank));
    }

    void free_type() {
        if (type_ != MPI_DATATYPE_NULL) {
            MPI_Type_free(&type_);
        }
    }

    int blocks_;
    int rank_;
    Arrays array_;
    std::vector<int> starts_;
    std::vector<int> lengths_;
    MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

}  // namespace

std::unique_ptr<Work> first_regular(int blocks, kit::Kind kind, World world) {
    return std::make_unique<FirstUse>(blocks, true, kind, world);
}

std::unique_ptr<Work> first_irregular(int blocks, kit::Kind kind, World world) {
    require(blocks <= 100'000'000, "the most irregular blocks are 100000000");
    return std::make_unique<FirstUse>(blocks, false, kind, world);
}

}  // namespace bench
