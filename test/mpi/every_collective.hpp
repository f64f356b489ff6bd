// For tests that treat all collectives alike, and compare each result with that in host memory.
#pragma once

#include "test/mpi/group.hpp"

namespace kit {

struct Call {
    const char* name;
    std::function<int(const void* in, void* out)> make;
};

// The communicator is a ring.
class EveryCollective : public Group {
  protected:
    void SetUp() override;
    // Makes it an intercommunicator between the even ranks and the odd.
    void split_in_two();

    std::vector<Call> between_groups();
    std::vector<Call> within_a_group();

    // In every form, with short and long blocks.
    void for_each(const std::vector<Call>& calls, const std::function<void(const Call&)>& body);

    // Gives the buffers new contents, and works out the result.
    void prepare(const Call& call);
    void expect_success(const Call& call);

    [[nodiscard]] void* in() const { return in_->data(); }
    [[nodiscard]] void* out() const { return out_->data(); }
    [[nodiscard]] bool out_is_right() const { return out_->get() == expected_; }

  private:
    [[nodiscard]] std::vector<int> blank() const { return counting(-1, 2 * n_ * ranks(), 0); }

    Type spaced_ = Type::make(MPI_Type_create_resized, MPI_INT, 0, 8);
    std::vector<MPI_Datatype> types_ =
        std::vector<MPI_Datatype>(static_cast<std::size_t>(ranks()), spaced_);
    int n_ = 0;
    std::vector<int> ns_;
    std::vector<int> at_;
    std::vector<int> bytes_;
    std::vector<MPI_Aint> wide_;
    int round_ = 0;
    std::unique_ptr<Numbers<int>> in_;
    std::unique_ptr<Numbers<int>> out_;
    std::vector<int> expected_;
};

}  // namespace kit
