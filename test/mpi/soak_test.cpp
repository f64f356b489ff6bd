// A seeded mix of messages on four threads of each rank. SOAK_MESSAGES and SOAK_SEED vary it.
#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"
#include "test/mpi/random_type.hpp"

namespace kit {
namespace {

using ucxvmm::text;

constexpr int kThreads = 4;
constexpr int kMostAtOnce = 8;
constexpr std::array kKinds = {Kind::host, Kind::pinned,  Kind::device, Kind::device,
                               Kind::pool, Kind::managed, Kind::vmm,    Kind::vmm_private};

unsigned setting(const char* name, unsigned otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? static_cast<unsigned>(std::stoul(value)) : otherwise;
}

// The last is long, and is drawn rarely.
std::vector<Type> draw_types(const Draw& draw) {
    std::vector<Type> types;
    while (types.size() < 10) {
        std::string recipe;
        const Type type = random_type(draw, recipe);
        if (type.bytes() > 0 && type.span().second < kLarge && !overlaps(type)) {
            types.push_back(type);
        }
    }
    for (const int bytes : {8000, 9000, 20'000, 60'000, 1'200'000}) {
        types.push_back(Type::strided(bytes, 200));
    }
    return types;
}

// The same thread of every rank draws the same rounds, but its own memory and modes.
class Worker {
  public:
    Worker(MPI_Comm comm, std::vector<Type> types, unsigned seed)
        : comm_(comm),
          types_(std::move(types)),
          shared_(seeded(seed)),
          own_(seeded(seed * 64 + static_cast<unsigned>(rank()) + 1)),
          out_(types_.size()),
          in_(types_.size()) {}

    // Returns the number received.
    int round() {
        const int shift = shared_(0, 9) == 0 ? 0 : shared_(1, ranks() - 1);
        const int source = (rank() + ranks() - shift) % ranks();
        const int tag = static_cast<int>(++rounds_ % kUnusedTag);
        const std::vector<std::size_t> chosen = choose_types();
        std::vector<MPI_Request> requests(2 * chosen.size());
        const bool receives_first = own_(0, 1) == 0;
        for (const bool receiving : {receives_first, !receives_first}) {
            for (std::size_t i = 0; i < chosen.size(); ++i) {
                requests[2 * i + (receiving ? 0 : 1)] =
                    receiving ? receive(chosen[i], source, tag)
                              : send(chosen[i], (rank() + shift) % ranks(), tag);
            }
        }
        std::vector<MPI_Status> statuses(requests.size());
        MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data());
        for (std::size_t i = 0; i < chosen.size(); ++i) {
            EXPECT_EQ(statuses[2 * i].MPI_SOURCE, source);
            EXPECT_EQ(statuses[2 * i].MPI_TAG, tag);
            EXPECT_TRUE(in_[chosen[i]]->holds(message_of(types_[chosen[i]], seed_of(source))))
                << "in round " << rounds_ << ", with type " << chosen[i];
        }
        if (own_(0, 9) == 0) {
            cancel_a_receive(*in_[chosen[0]]);
        }
        return static_cast<int>(chosen.size());
    }

  private:
    [[nodiscard]] std::uint64_t seed_of(int source) const {
        return rounds_ * 64 + static_cast<unsigned>(source);
    }

    std::vector<std::size_t> choose_types() {
        std::vector<std::size_t> chosen;
        const int last = static_cast<int>(types_.size()) - 1;
        for (int i = shared_(1, kMostAtOnce); i > 0; --i) {
            const auto type =
                static_cast<std::size_t>(shared_(0, 199) == 0 ? last : shared_(0, last - 1));
            if (std::find(chosen.begin(), chosen.end(), type) == chosen.end()) {
                chosen.push_back(type);
            }
        }
        return chosen;
    }

    // Now and then, frees the array for one of another kind, or maps new memory under it.
    Array& disturb(std::unique_ptr<Array>& array, const Type& type) {
        const int choice = own_(0, 299);
        if (!array || choice == 0) {
            array.reset();
            const Kind kind = kKinds.at(static_cast<std::size_t>(own_(0, kKinds.size() - 1)));
            array = std::make_unique<Array>(kind, type);
        } else if (choice == 1) {
            array->remap();
        }
        return *array;
    }

    // The type is freed while the send is under way.
    MPI_Request send(std::size_t which, int to, int tag) {
        Array& array = disturb(out_[which], types_[which]);
        array.refill(seed_of(rank()));
        const Type type =
            own_(0, 9) == 0 ? Type::make(MPI_Type_dup, MPI_Datatype{array.type}) : array.type;
        MPI_Request request = MPI_REQUEST_NULL;
        (own_(0, 4) == 0 ? MPI_Issend : MPI_Isend)(array.data(), array.type.count, type, to, tag,
                                                   comm_, &request);
        return request;
    }

    // With both wildcards it could take a message of the next round.
    MPI_Request receive(std::size_t which, int source, int tag) {
        const Type& sent = types_[which];
        const Array& array = disturb(
            in_[which], own_(0, 2) == 0 ? Type(MPI_BYTE, static_cast<int>(sent.bytes())) : sent);
        const int wildcard = own_(0, 3);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Irecv(array.data(), array.type.count, array.type,
                  wildcard == 0 ? MPI_ANY_SOURCE : source, wildcard == 1 ? MPI_ANY_TAG : tag, comm_,
                  &request);
        return request;
    }

    void cancel_a_receive(Array& array) const {
        array.refill(0);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        int cancelled = 0;
        MPI_Irecv(array.data(), array.type.count, array.type, MPI_ANY_SOURCE, kUnusedTag, comm_,
                  &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        EXPECT_EQ(cancelled, 1);
        EXPECT_TRUE(array.untouched());
    }

    MPI_Comm comm_;
    std::vector<Type> types_;
    Draw shared_;
    Draw own_;
    std::uint64_t rounds_ = 0;
    std::vector<std::unique_ptr<Array>> out_;
    std::vector<std::unique_ptr<Array>> in_;
};

// Returns the number of messages in the job. All of its memory and types are freed by then.
std::int64_t run_stage(unsigned seed, unsigned messages) {
    const auto each = static_cast<int>(messages) / kThreads / ranks();
    std::atomic<std::int64_t> received;
    std::vector<std::thread> threads;
    for (unsigned i = 0; i < kThreads; ++i) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        const unsigned own_seed = seed * kThreads + i;
        threads.emplace_back([&, comm, own_seed, types = draw_types(seeded(own_seed))]() mutable {
            use_gpu(0);
            Worker worker(comm, std::move(types), own_seed);
            int count = 0;
            while (count <= each) {
                count += worker.round();
            }
            received += count;
            MPI_Comm_free(&comm);
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    return received * ranks();
}

TEST(Soak, EveryByteArrivesAndUsageLevelsOff) {
    constexpr unsigned kStages = 4;
    const unsigned messages = setting("SOAK_MESSAGES", 4000);
    std::vector<Usage> usages;
    std::int64_t total = 0;
    for (unsigned stage = 0; stage < kStages; ++stage) {
        total += run_stage(setting("SOAK_SEED", 1) * kStages + stage, messages / kStages);
        const Usage& usage = usages.emplace_back(settled_usage());
        note(text("after ", total, " messages: ", usage.heap >> 10, " KiB of heap, ",
                  usage.device >> 20, " MiB on the device, ", usage.files, " descriptors"));
    }
    // Staging and UCX's pools may still grow by a step after the first half.
    const Usage& half = usages[kStages / 2 - 1];
    EXPECT_LE(usages.back().heap - half.heap, 16 << 20);
    EXPECT_LE(usages.back().device - half.device, std::int64_t{ranks()} * (32 << 20));
    EXPECT_LE(usages.back().files - half.files, 8);
}

}  // namespace
}  // namespace kit
