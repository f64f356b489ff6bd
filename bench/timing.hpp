// Times a piece of work on all ranks within a budget, and checks its result.
#pragma once

#include <cstddef>

namespace bench {

enum class Method {
    datatype,   // MPI is given the types
    by_hand,    // a kernel packs, MPI is given plain bytes, a kernel unpacks
    floor,      // no MPI: a kernel does the copy within the rank
    contiguous  // as many plain bytes, and no kernel
};

class Work {
  public:
    Work() = default;
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    virtual ~Work() = default;

    // Before each run, and not timed.
    virtual void prepare() {}
    // Only a run without `echo` need leave the result that verify() looks for.
    virtual void run(Method method, bool echo) = 0;
    // How many times a run does the work.
    [[nodiscard]] virtual int trips(Method /*method*/) const { return 1; }
    [[nodiscard]] virtual std::size_t bytes() const = 0;

    virtual void clear() = 0;
    [[nodiscard]] virtual bool verify(Method method) const = 0;
};

struct Effort {
    int iterations = 200;  // 0 only checks
    double seconds = 1;    // slow work gets fewer iterations
};

struct Timing {
    double first = 0;  // in microseconds, on the slowest rank
    double median = 0;
    int repeats = 0;
    int runs = 0;  // timed or not
    bool right = false;
};

Timing measure(Work& work, Method method, const Effort& effort);

double slowest(double time);
// Whether it holds on every rank.
bool everywhere(bool condition);

}  // namespace bench
