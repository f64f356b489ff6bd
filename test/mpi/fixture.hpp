// Every rank runs every test. What a receiver should get is worked out on the host, by MPICH's
// own MPI_Pack and MPI_Unpack.
#pragma once

#include <mpi.h>

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "test/support/checks.hpp"
#include "ucxvmm/netmod.h"

namespace kit {

int rank();
int ranks();

// The route of a large message between two device buffers in this run.
std::string best_route();
// Likewise, from memory that cannot be exported.
std::string staged_route();

// Stays in MPI, and so serves the peers.
void linger(std::chrono::milliseconds time);

struct Usage {
    std::int64_t heap;
    std::int64_t device;
    std::int64_t files;
};

// The most of any rank, once peers have had time to unmap what has been freed.
Usage settled_usage();

// A figure for test/run to show.
void note(const std::string& text);

int class_of(int error);
std::string text_of(int error);

// A committed datatype, with a count.
class Type {
  public:
    Type(MPI_Datatype predefined, int how_many = 1);  // NOLINT(google-explicit-constructor)

    template <class Constructor, class... Arguments>
    static Type make(Constructor constructor, Arguments... arguments) {
        MPI_Datatype made = MPI_DATATYPE_NULL;
        constructor(arguments..., &made);
        return adopt(made);
    }

    static Type adopt(MPI_Datatype made);

    // Ints in blocks, with a gap of one int after each.
    static Type strided(int bytes, int block_bytes = 8);

    // Blocks of one and two bytes at uneven distances, for a table ten times the size of the data.
    static Type scattered(int bytes);

    operator MPI_Datatype() const { return *handle_; }  // NOLINT(google-explicit-constructor)

    [[nodiscard]] Type times(int how_many) const;
    [[nodiscard]] std::size_t bytes() const;
    [[nodiscard]] MPI_Aint extent() const;
    // The lowest offset of the data, and its length, for all `count` elements.
    [[nodiscard]] std::pair<MPI_Aint, MPI_Aint> span() const;

    int count;

  private:
    std::shared_ptr<MPI_Datatype> handle_;
};

Bytes pack_on_host(const void* base, const Type& type);

// Memory for a type, with a margin on both sides, all filled with a pattern. So the gaps and the
// surroundings are sentinels.
class Array {
  public:
    Array(Kind kind, Type its_type, std::uint64_t seed = 0, std::size_t misalignment = 0);

    [[nodiscard]] void* data() const;
    [[nodiscard]] Bytes packed() const;
    void refill(std::uint64_t seed);
    // As Memory::remap, but keeps the bytes that it was filled with.
    void remap();

    // Whether the memory is as it was filled, but for the message at the start of the type.
    [[nodiscard]] testing::AssertionResult holds(const Bytes& message) const;
    [[nodiscard]] testing::AssertionResult untouched() const { return holds({}); }

    Type type;

  private:
    MPI_Aint shift_;
    Memory memory_;
    Bytes mirror_;
};

// Zeros in host memory, which take no pages until they are written.
class Untouched {
  public:
    explicit Untouched(MPI_Count bytes)
        : memory_(static_cast<Bytes::pointer>(std::calloc(static_cast<std::size_t>(bytes), 1)),
                  std::free) {}

    [[nodiscard]] Bytes::pointer data() const { return memory_.get(); }

  private:
    std::unique_ptr<Bytes::value_type, decltype(&std::free)> memory_;
};

// What an Array of this type and seed sends.
Bytes message_of(const Type& type, std::uint64_t seed, std::size_t misalignment = 0);

// The library's counters since this was made.
class Traffic {
  public:
    Traffic();

    [[nodiscard]] ucxvmm_counters on(const std::string& route) const;
    // The routes that have sent, or received, a message: "eager", or "eager+direct".
    [[nodiscard]] std::string sent() const;
    [[nodiscard]] std::string received() const;

  private:
    [[nodiscard]] std::string routes_with(std::uint64_t ucxvmm_counters::*counter) const;

    std::map<std::string, ucxvmm_counters> before_;
};

inline constexpr int kUnusedTag = 30'000;

// Enough messages to outlast the longest pause in speculative offers.
inline constexpr std::uint64_t kSpeculativeRounds = 600;

// Enough for a launch that repeats to become a graph.
inline constexpr int kRoundsForGraph = 70;

inline constexpr int kSmall = 1000;
inline constexpr int kLarge = 100'000;
inline constexpr int kManyChunks = 5'000'000;

// Ranks pair up, and the even one sends. Errors are returned.
class Pair : public testing::Test {
  public:
    // After the last test. They all share one.
    static void free_communicator();

  protected:
    void SetUp() override;
    void TearDown() override;

    [[nodiscard]] int send(const Array& from, int tag = 0) const;
    int receive(const Array& to, int tag = 0);
    [[nodiscard]] MPI_Request start_send(const Array& from, int tag = 0) const;
    [[nodiscard]] MPI_Request start_receive(const Array& to, int tag = 0) const;
    int wait(MPI_Request request);
    [[nodiscard]] std::size_t bytes_received() const;

    struct End {
        Kind kind;
        Type type;
    };

    // One message. Checks its bytes, the sentinels, its status and the route at both ends.
    void exchange(const End& from, const End& to, const std::string& sent_by,
                  const std::string& received_by = "");

    // Sends until a short message arrives without the sender's packing it. Tells whether one did,
    // in which case the next from a familiar buffer is offered too.
    bool read_once(Array& array, const Type& sent);

    MPI_Comm comm = MPI_COMM_NULL;
    int peer = 0;
    bool sender = false;
    MPI_Status status{};

  private:
    std::uint64_t seed_ = 100;
};

}  // namespace kit
