// A workload's allocations, which its shapes address as though they lay end to end.
#pragma once

#include <cstring>
#include <list>
#include <vector>

#include "bench/plain_copy.hpp"
#include "bench/workloads.hpp"
#include "test/support/gpu.hpp"

namespace bench {

inline constexpr std::uint8_t kSentinel = 0xa5;

struct Operand {
    void* data;
    int count;
    MPI_Datatype type;
};

class Arrays {
  public:
    // `by_cpu` has the CPU fill and read managed memory, which so starts on the host.
    Arrays(kit::Kind kind, const std::vector<std::size_t>& sizes, bool by_cpu = false);

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::uint8_t* at(std::size_t offset) const;

    void write(const kit::Bytes& image);
    void clear() { write(kit::Bytes(size_, kSentinel)); }
    [[nodiscard]] kit::Bytes read() const;

    // For MPI. Several allocations make a struct at MPI_BOTTOM.
    [[nodiscard]] Operand operand(const Shape& shape) const;
    // For the plain kernel.
    Pattern pattern(const std::vector<Blocks>& fields, std::size_t word);

  private:
    void copy(void* to, const void* from, std::size_t bytes) const;

    kit::Kind kind_;
    bool by_cpu_;
    std::size_t size_ = 0;
    std::list<kit::Memory> parts_;
    std::list<kit::Memory> lists_;
};

// Launches the plain kernel for each copy and waits for the stream. The CPU copies host memory.
void run_copies(kit::Kind kind, std::vector<PlainCopy>& copies);

// What every check compares with: MPI's own packing, of an image in host memory.
kit::Bytes pack_on_host(const std::uint8_t* image, int count, MPI_Datatype type);
void unpack_on_host(const kit::Bytes& packed, std::uint8_t* image, int count, MPI_Datatype type);

// What ranks `first` to `last` give to a reduction, added up. Whole numbers keep any sum exact.
template <class Number>
kit::Bytes summands(std::size_t count, int first, int last) {
    kit::Bytes bytes(count * sizeof(Number));
    for (std::size_t i = 0; i < count; ++i) {
        Number sum = 0;
        for (int rank = first; rank <= last; ++rank) {
            sum += static_cast<Number>((i + 1) * wide(rank + 1) % 4093);
        }
        std::memcpy(&bytes[i * sizeof sum], &sum, sizeof sum);
    }
    return bytes;
}

}  // namespace bench
