// For tests in which all ranks take part.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "test/mpi/fixture.hpp"

namespace kit {

enum class Form { blocking, nonblocking, persistent };

// Calls a collective in one of its forms, on the given communicator.
#define COLLECTIVE(Name, name, ...)                                                    \
    run([&] { return MPI_##Name(__VA_ARGS__, comm); },                                 \
        [&](MPI_Request* request) { return MPI_I##name(__VA_ARGS__, comm, request); }, \
        [&](MPI_Request* request) {                                                    \
            return MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, request);       \
        })

// Errors are returned.
class Group : public testing::Test {
  protected:
    void SetUp() override;
    void TearDown() override;

    // Runs the body in every form, with short and long data, with all ranks in device memory and
    // with each in another kind.
    void in_every_way(const std::function<void()>& body);

    using Start = std::function<int(MPI_Request*)>;
    [[nodiscard]] int run(const std::function<int()>& blocking, const Start& nonblocking,
                          const Start& persistent);

    // Of the last run(). It holds trivially for short data, and if some rank uses the host.
    [[nodiscard]] testing::AssertionResult stayed_on_the_device() const;

    MPI_Comm comm = MPI_COMM_NULL;
    Form form = Form::blocking;
    Kind kind = Kind::device;
    int bytes = kLarge;  // of a block
    // If set, a persistent request is started twice, and this is called before each start.
    std::function<void()> before_start;

  private:
    bool mixed_ = false;
    std::string routes_;
    std::uint64_t host_bytes_ = 0;
};

// A different kind for each of seven ranks.
Kind kind_for(int rank);

template <class T>
class Numbers {
  public:
    explicit Numbers(const std::vector<T>& values, Kind kind = Kind::device)
        : count_(values.size()), memory_(kind, count_ * sizeof(T) + 1) {
        set(values);
    }

    void set(const std::vector<T>& values) {
        copy(memory_.data(), values.data(), count_ * sizeof(T));
    }
    [[nodiscard]] std::vector<T> get() const {
        std::vector<T> values(count_);
        copy(values.data(), memory_.data(), count_ * sizeof(T));
        return values;
    }
    [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.data()); }

  private:
    std::size_t count_;
    Memory memory_;
};

std::vector<int> counting(int first, int count, int step = 1);

// An array of one of MPI's pair types, which ends with its last index. Many values tie, and the
// padding is random. With `unordered`, some reals are NaNs or negative zeros.
Bytes pairs(MPI_Datatype type, int count, std::uint64_t seed, bool unordered = false);

// A format of 16 bits, worked out from IEEE 754's definition.
struct ShortReal {
    int fraction_bits;

    [[nodiscard]] double value(std::uint16_t bits) const;
    // Ties go to even, and a NaN is 0x7fff.
    [[nodiscard]] std::uint16_t nearest(double real) const;
};

inline constexpr ShortReal kHalf{10};
inline constexpr ShortReal kBfloat{7};

}  // namespace kit
