// Fails each driver call of a message in turn, at one side and then at the other.
#include <array>

#include "base/error.hpp"
#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

using ucxvmm::text;

struct Case {
    const char* name;
    Kind from;
    Kind to;
    int bytes;
};

std::ostream& operator<<(std::ostream& out, const Case& which) {
    return out << which.name;
}

class Faults : public Pair, public testing::WithParamInterface<Case> {
  protected:
    // With a table, so that a program is uploaded too.
    static Type irregular(int bytes) {
        const int block = bytes / 12;
        const std::array places{0, 3 * block, block + 1};
        return Type::make(MPI_Type_create_indexed_block, 3, block, places.data(), MPI_INT);
    }

    // Returns whether the message made that many calls.
    bool send_with_fault(bool at_sender, int calls_before) {
        const Array array(sender ? GetParam().from : GetParam().to, type_, sender ? ++seed_ : 0);
        const bool here = sender == at_sender;
        MPI_Barrier(comm);
        int error = MPI_SUCCESS;
        {
            const Failing failing("*", calls_before, here ? 1 : 0);
            error = sender ? send(array) : receive(array);
        }
        const std::string call = here ? SIMULATED(cuSimFirstFailure)() : "";
        SCOPED_TRACE(
            text("call ", calls_before, at_sender ? " of the sender " : " of the receiver ", call));
        std::array<int, 3> any = {call.empty() ? 0 : 1, sender ? error : 0, sender ? 0 : error};
        MPI_Allreduce(MPI_IN_PLACE, any.data(), 3, MPI_INT, MPI_BOR, comm);
        const auto [reached, of_sender, of_receiver] = any;

        // A short send, or one from the host, is complete before the receiver has its turn.
        const bool may_be_gone = GetParam().bytes == kSmall || GetParam().from == Kind::host;
        EXPECT_TRUE((of_sender != 0) == (of_receiver != 0) || (of_sender == 0 && may_be_gone));
        EXPECT_TRUE(reached != 0 || error == MPI_SUCCESS) << text_of(error);
        const Bytes message = message_of(type_, sender ? seed_ : ++seed_);
        if (error != MPI_SUCCESS) {
            EXPECT_NE(text_of(error).find("CUDA_ERROR_UNKNOWN"), std::string::npos)
                << text_of(error);
        } else {
            EXPECT_TRUE(array.holds(message));
        }
        faults_ += reached;
        errors_ += of_receiver != 0 ? 1 : 0;
        return reached != 0;
    }

    // So that the next message loads kernels, pins staging and maps memory again.
    void start_afresh() {
        MPI_Barrier(comm);
        check(cuDevicePrimaryCtxReset(0));
        use_gpu(0);
    }

    void sweep() {
        constexpr int kNever = 1 << 30;
        for (const bool at_sender : {true, false}) {
            for (int calls = 0, reached = 1; reached != 0; ++calls) {
                start_afresh();
                reached = send_with_fault(at_sender, calls) ? 1 : 0;
                send_with_fault(at_sender, kNever);
            }
        }
    }

    void report() const {
        EXPECT_GT(faults_, 10);
        note(text(GetParam(), ": ", faults_, " faults, of which ", errors_, " gave an error"));
    }

  private:
    Type type_ = irregular(GetParam().bytes);
    std::uint64_t seed_ = 0;
    int faults_ = 0;
    int errors_ = 0;
};

TEST_P(Faults, TheMessageArrivesOrBothSidesHearWhy) {
    NEEDS_SIMULATED_DRIVER("to fail its calls");
    sweep();
    report();
}

constexpr int kTwoChunks = 600'000;

INSTANTIATE_TEST_SUITE_P(
    Each, Faults,
    testing::Values(Case{"short_device", Kind::device, Kind::device, kSmall},
                    Case{"long_device", Kind::device, Kind::device, kTwoChunks},
                    Case{"long_vmm", Kind::vmm, Kind::device, kLarge},
                    Case{"long_pool", Kind::pool, Kind::device, kLarge},
                    Case{"long_to_host", Kind::device, Kind::host, kTwoChunks},
                    Case{"long_from_host", Kind::host, Kind::device, kTwoChunks}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace kit
