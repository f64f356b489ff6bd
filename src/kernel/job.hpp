// What a launch is told. Shared by the host and the kernels, so it holds only plain words.
#pragma once

#include <cstdint>

namespace ucxvmm::kernel {

inline constexpr int kThreads = 256;
// Matches the kernels' launch bounds.
inline constexpr std::uint64_t kBlocksPerMultiprocessor = 4;
inline constexpr int kAxes = 5;
// How many words a thread loads before it stores the first, to keep the memory busy.
inline constexpr int kWordsInFlight = 4;

// n / d is high_half(magic * 2n) >> shift for every n below 2^63. With `narrow` for the magic, it
// is the same in 32 bits for n and d below 2^31.
struct Divisor {
    std::uint64_t magic;
    std::uint64_t shift;
    std::uint64_t narrow;
};

// Layouts shorter than this are worked out in 32 bits, which takes a GPU a third of the steps.
inline constexpr std::int64_t kNarrowBytes = std::int64_t{1} << 31;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not device code

// One end of a copy. The byte at stream position p is at
//     origin + sum of (p / divisor) * weight over the axes + inner,
// where inner is p itself or, if there is a program, its answer for p modulo the period.
struct Side {
    std::int64_t origin;
    std::uint64_t position;  // of the job's first word
    std::int64_t program;
    std::uint8_t axes;
    bool rows;  // whether the program is one table of blocks, which need not be run
    std::uint8_t row_shift;
    std::uint8_t shift[kAxes];
    struct {
        std::uint64_t magic;
        std::int64_t weight;
    } axis[kAxes];  // innermost first
    std::uint64_t row_magic;
    std::uint64_t row_size;
    std::uint64_t period;
    std::int64_t low;  // words outside [low, high) are left to another job, or to the CPU
    std::int64_t high;
};

// Each line of these that a kernel reads is a miss of its cache, so what all need comes first.
struct Job {
    std::uint64_t words;
    std::uint16_t word;  // in bytes
    bool parallel : 1;   // whether the two sides differ only in their origins
    bool narrow : 1;
    bool skewed : 1;    // whether its words, of 16 bytes, are not aligned on both sides
    bool windowed : 1;  // whether any word can lie outside a side's window
    Side from;
    Side to;
};

// The last block to finish writes `serial` to the host's memory at `flag`. A graph's parameters
// cannot change, so its serial is 0, which stands for one more than the last.
struct Signal {
    std::int64_t flag;
    std::uint64_t serial;
    std::uint64_t wrote_host;  // whether the jobs' writes must first reach the host too
};

template <int Capacity>
struct Batch {
    Signal signal;
    std::uint32_t end_block[Capacity];
    Job jobs[Capacity];
};

// As many as fit in the 4 KiB of parameters that every driver takes.
inline constexpr int kBatchJobs = 12;
static_assert(sizeof(Batch<kBatchJobs>) <= 4096);
// Half the parameters save over half a microsecond.
inline constexpr int kFewJobs = kBatchJobs / 2;

// For more jobs than that. They lie in device memory.
inline constexpr int kListedJobs = 128;

struct ListedBatch {
    Signal signal;
    std::int64_t jobs;
    std::uint32_t end_block[kListedJobs];  // padded with the last
    std::uint16_t index[kListedJobs];      // in the table at `jobs`
};

enum class Operator : std::uint8_t {
    sum,
    product,
    max,
    min,
    logical_and,
    logical_or,
    logical_xor,
    bit_and,
    bit_or,
    bit_xor,
    max_location,
    min_location
};
enum class Number : std::uint8_t {
    signed_integer,
    unsigned_integer,
    real,
    complex,
    bfloat,
    two_reals
};

struct Arithmetic {
    Operator op;
    Number number;
    std::uint8_t size;  // of one number, or of a packed pair
};

// The sizes of the pairs that have padding in an array: a short and an int, and 8 bytes and an int.
inline constexpr std::uint32_t kShortPair = 6;
inline constexpr std::uint32_t kLongPair = 12;

// A reduction: `to` becomes the first operand, combined with each of the others in turn. Operands
// are adjacent bytes.
struct Reduction {
    Signal signal;
    Side to;
    std::int64_t first;  // 0 for what `to` holds
    std::int64_t others;
    std::int64_t spacing;
    std::uint32_t parts;
    std::uint32_t blocks;
    std::uint64_t bytes;
    std::uint32_t word;   // the bytes that a thread takes at a time
    std::uint32_t grain;  // and how many of them one access can reach
    Arithmetic how;
    bool padded;  // whether `to` has padding between a short and its index
};

inline constexpr int kMostRanks = 8;

// Every output becomes the inputs, combined in order. All are arrays, and an output may be an input
// too. The padding of pairs is not counted in `bytes`.
struct Allreduce {
    Signal signal;
    std::uint64_t bytes;
    std::uint32_t ranks;
    std::uint32_t blocks;
    std::uint32_t grain;  // how many bytes one access can reach
    Arithmetic how;
    std::int64_t inputs[kMostRanks];
    std::int64_t outputs[kMostRanks];
};

// NOLINTEND(modernize-avoid-c-arrays)

// A program is an array of 64-bit words. Each step begins with these, and the first is at 0.
enum Field {
    kOperation,
    kMagic,  // stride and table: divides by the child's size
    kNarrowMagic,
    kShift,  // list: a position shifted by this indexes the guide
    kChildSize,
    kChild,  // the index of the next step, or 0 if only plain bytes remain
    kStride,
    kData,  // the index of a table's offsets or a list's entries
    kGuide,
    kStepWords
};

// A list's guide names, for evenly spaced positions, the entry that holds each, so finding one
// takes a look or two at any length.
enum Operation { kStrideStep, kTableStep, kListStep };
enum EntryField { kEntryStart, kEntryOffset, kEntryChild, kEntryWords };

// Each word of a program tells where to read next, and every miss of the cache costs as much as
// the copy itself. So the steps and short arrays come first, and this much is fetched at once.
inline constexpr int kProgramHeadWords = 256;

}  // namespace ucxvmm::kernel
