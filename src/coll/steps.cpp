#include "coll/steps.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "mpi/types.hpp"

namespace ucxvmm::coll {
namespace {

// Pieces start on a cache line of the GPU's, and on a multiple of every number's and pair's size.
constexpr std::int64_t kLine = std::lcm(128, kernel::kLongPair);

std::int64_t round_up(std::int64_t bytes) {
    return (bytes + kLine - 1) / kLine * kLine;
}

// A tree sends all the data log(ranks) times in a row. Scattering and gathering it takes two.
bool scatters(int ranks, std::int64_t bytes) {
    return ranks > 4 && bytes / ranks > UCXVMM_EAGER_BYTES;
}

// Where each of `count` nearly equal pieces starts, and then the end.
std::vector<std::int64_t> even_cuts(std::int64_t bytes, int count) {
    std::vector<std::int64_t> cuts;
    for (int i = 0; i <= count; ++i) {
        cuts.push_back(std::min(bytes, i * round_up((bytes + count - 1) / count)));
    }
    return cuts;
}

class Planner {
  public:
    explicit Planner(const Call& collective) : call_(collective) {}

    void broadcast_by_tree();
    void broadcast_in_pieces();
    void exchange();
    void reduce();
    void scan();

    Plan take() { return std::move(plan_); }

  private:
    void add(const Step& step) {
        if (std::max(step.from.bytes, step.to.bytes) > 0) {
            plan_.steps.push_back(step);
        }
    }
    void send(int peer, Slice from) { add({Action::send, peer, from, {}}); }
    void receive(int peer, Slice to) { add({Action::receive, peer, {}, to}); }
    void copy(Slice from, Slice to) { add({Action::copy, 0, from, to}); }
    void wait() { plan_.steps.push_back({Action::wait}); }

    Slice scratch(std::int64_t at, std::int64_t bytes) {
        plan_.scratch_bytes = std::max(plan_.scratch_bytes, at + bytes);
        return {Area::scratch, at, bytes};
    }

    [[nodiscard]] int wrap(int rank) const { return (rank + call_.ranks) % call_.ranks; }

    // Calls each(distance, index in its round) from 1 up to `members`, and done(count) after each
    // round's wait.
    template <class Each, class Done>
    void in_rounds(int members, Each each, Done done) {
        for (int first = 1; first < members; first += kPeersAtOnce) {
            const int count = std::min(kPeersAtOnce, members - first);
            for (int i = 0; i < count; ++i) {
                each(first + i, i);
            }
            wait();
            done(count);
        }
    }

    template <class Each>
    void in_rounds(int members, Each each) {
        in_rounds(
            members, [&](int distance, int /*index*/) { each(distance); }, [](int /*count*/) {});
    }

    Slice begin_with(Slice first, Slice result);
    void reduce_pass(const std::vector<std::int64_t>& cuts, std::int64_t skip, std::int64_t slot);
    void scan_pass(std::int64_t at, std::int64_t bytes);

    const Call& call_;
    Plan plan_;
};

void Planner::broadcast_by_tree() {
    const Slice all{Area::output_block, 0, call_.bytes};
    const int place = wrap(call_.rank - call_.root);
    const auto above = static_cast<int>(std::bit_floor(static_cast<unsigned>(place)));
    if (place > 0) {
        receive(wrap(call_.rank - above), all);
        wait();
    }
    for (int reach = std::max(1, 2 * above); place + reach < call_.ranks; reach *= 2) {
        send(wrap(call_.rank + reach), all);
    }
    wait();
}

// The root gives each other rank a piece, and they give theirs to each other.
void Planner::broadcast_in_pieces() {
    const Slice all{Area::output_block, 0, call_.bytes};
    const int others = call_.ranks - 1;
    const std::vector<std::int64_t> cuts = even_cuts(call_.bytes, others);
    const auto piece = [&](int index) -> Slice {
        const auto i = static_cast<std::size_t>(index % others);
        return {call_.adjacent ? Area::output : Area::scratch, cuts[i], cuts[i + 1] - cuts[i]};
    };
    const auto owner = [&](int index) { return wrap(call_.root + 1 + index % others); };
    if (call_.rank == call_.root) {
        if (!call_.adjacent) {
            copy(all, scratch(0, call_.bytes));
        }
        in_rounds(call_.ranks,
                  [&](int distance) { send(owner(distance - 1), piece(distance - 1)); });
        return;
    }
    const int mine = wrap(call_.rank - call_.root) - 1;
    receive(call_.root, piece(mine));
    wait();
    in_rounds(others, [&](int distance) {
        receive(owner(mine + others - distance), piece(mine + others - distance));
        send(owner(mine + distance), piece(mine));
    });
    if (!call_.adjacent) {
        copy(scratch(0, call_.bytes), all);
    }
}

// At each turn the ranks are in pairs, and all take the turns in one order. So a rank may group
// them into rounds as it likes.
void Planner::exchange() {
    const auto output = [&](int peer) -> Slice {
        return {Area::output_block, peer, call_.received[peer]};
    };
    const bool gathers = call_.pattern == UCXVMM_ALLGATHER;
    int peers = 0;
    std::int64_t saved = 0;
    for (int turn = 0; turn < call_.ranks; ++turn) {
        const int peer = wrap(turn - call_.rank);
        if (peer == call_.rank && call_.in_place) {
            continue;
        }
        Slice from{Area::input_block, gathers ? 0 : peer, call_.bytes};
        const bool saves = call_.in_place && !gathers;
        if (++peers > kPeersAtOnce || (saves && saved + call_.received[peer] > kScratchBytes)) {
            wait();
            peers = 1;
            saved = 0;
        }
        if (saves) {
            from = scratch(saved, call_.received[peer]);
            saved += round_up(from.bytes);
            copy(output(peer), from);
        } else if (call_.in_place) {
            from = output(call_.rank);
        }
        // On a GPU a message to oneself shares a launch with the others, which a copy does not.
        if (peer == call_.rank && !call_.on_gpu) {
            copy(from, output(peer));
        } else {
            receive(peer, output(peer));
            send(peer, from);
        }
    }
    wait();
}

// Returns where the first operand is to be read. A kernel takes it packed.
Slice Planner::begin_with(Slice first, Slice result) {
    if (call_.padded) {
        copy(first, result);
    }
    return call_.padded ? result : first;
}

// Of each rank's piece, the `slot` bytes that follow the first `skip`.
void Planner::reduce_pass(const std::vector<std::int64_t>& cuts, std::int64_t skip,
                          std::int64_t slot) {
    const auto piece = [&](Area area, int rank) -> Slice {
        const auto i = static_cast<std::size_t>(wrap(rank));
        return {area, cuts[i] + skip,
                std::clamp<std::int64_t>(cuts[i + 1] - cuts[i] - skip, 0, slot)};
    };
    const int self = call_.rank;
    const std::int64_t bytes = piece(Area::input, self).bytes;
    const std::int64_t spacing = round_up(bytes);
    const bool keeps_share = call_.pattern == UCXVMM_REDUCE_SCATTER;
    const Slice output = keeps_share ? Slice{Area::output, skip, bytes} : piece(Area::output, self);
    const bool gives_up = call_.pattern == UCXVMM_REDUCE && self != call_.root;
    // A scatter in place writes where the input of other pieces lies, until they have left.
    const bool aside = gives_up || call_.padded || (keeps_share && call_.in_place);
    const Slice result =
        aside ? scratch(std::min(call_.ranks - 1, kPeersAtOnce) * spacing, bytes) : output;
    Slice so_far = begin_with(piece(Area::input, self), result);

    in_rounds(
        call_.ranks,
        [&](int distance, int index) {
            receive(wrap(self - distance), scratch(index * spacing, bytes));
            send(wrap(self + distance), piece(Area::input, self + distance));
        },
        [&](int count) {
            add({Action::reduce, 0, so_far, result, count, spacing});
            so_far = result;
        });

    if (gives_up) {
        send(call_.root, result);
        return wait();
    }
    if (aside) {
        copy(result, output);
    }
    if (!keeps_share) {
        in_rounds(call_.ranks, [&](int distance) {
            receive(wrap(self - distance), piece(Area::output, self - distance));
            if (call_.pattern == UCXVMM_ALLREDUCE) {
                send(wrap(self + distance), result);
            }
        });
    }
}

// One rank computes each piece, in a fixed order. So all get the same bits, every time.
void Planner::reduce() {
    std::vector<std::int64_t> cuts = even_cuts(call_.bytes, call_.ranks);
    if (call_.pattern == UCXVMM_REDUCE_SCATTER) {
        std::partial_sum(call_.received, call_.received + call_.ranks, cuts.begin() + 1);
    }
    std::int64_t longest = 0;
    for (std::size_t i = 1; i < cuts.size(); ++i) {
        longest = std::max(longest, cuts[i] - cuts[i - 1]);
    }
    const std::int64_t slot =
        kScratchBytes / std::min(call_.ranks, kPeersAtOnce + 1) / kLine * kLine;
    for (std::int64_t skip = 0; skip < longest; skip += slot) {
        reduce_pass(cuts, skip, slot);
    }
}

// Each round doubles the number of ranks that a result covers. An exclusive scan is an inclusive
// one without the first rank, once every input has moved up by a rank.
void Planner::scan_pass(std::int64_t at, std::int64_t bytes) {
    const int self = call_.rank;
    const int first = call_.pattern == UCXVMM_EXSCAN ? 1 : 0;
    const Slice input{Area::input, at, bytes};
    const Slice output{Area::output, at, bytes};
    const auto trade = [&](int distance, int lowest, Slice from, Slice to) {
        if (self - distance >= lowest) {
            receive(self - distance, to);
        }
        if (self + distance < call_.ranks) {
            send(self + distance, from);
        }
        wait();
    };
    if (self < first) {
        return trade(1, 0, input, {});
    }
    const bool combines = self > first;
    const bool aside = call_.padded && combines;
    const Slice result = aside ? scratch(round_up(bytes), bytes) : output;

    Slice so_far = result;
    if (first == 0 && combines) {
        so_far = begin_with(input, result);
    } else if (first == 0 && !call_.in_place) {
        copy(input, output);
    } else if (first == 1 && call_.in_place && !aside) {  // the input is still leaving
        trade(1, 0, input, scratch(0, bytes));
        copy(scratch(0, bytes), result);
    } else if (first == 1) {
        trade(1, 0, input, result);
    }
    for (int distance = 1; first + distance < call_.ranks; distance *= 2) {
        trade(distance, first, so_far, combines ? scratch(0, bytes) : Slice{});
        if (self - distance >= first) {
            add({Action::reduce, 0, std::exchange(so_far, result), result, 1, 0});
        }
    }
    if (aside) {
        copy(result, output);
    }
}

void Planner::scan() {
    constexpr std::int64_t kSlot = kScratchBytes / 2 / kLine * kLine;
    for (std::int64_t at = 0; at < call_.bytes; at += kSlot) {
        scan_pass(at, std::min(kSlot, call_.bytes - at));
    }
}

bool is_scan(ucxvmm_pattern pattern) {
    return pattern == UCXVMM_SCAN || pattern == UCXVMM_EXSCAN;
}

}  // namespace

bool pays(ucxvmm_pattern pattern, int ranks, std::int64_t bytes) {
    const bool whole = is_scan(pattern) || (pattern == UCXVMM_BROADCAST && ranks <= kPeersAtOnce);
    return ranks > 1 && (whole ? bytes : bytes / ranks) > UCXVMM_EAGER_BYTES;
}

Plan plan(const Call& collective) {
    Planner planner(collective);
    if (collective.pattern == UCXVMM_BROADCAST) {
        scatters(collective.ranks, collective.bytes) ? planner.broadcast_in_pieces()
                                                     : planner.broadcast_by_tree();
    } else if (collective.pattern == UCXVMM_ALLGATHER || collective.pattern == UCXVMM_ALLTOALL) {
        planner.exchange();
    } else if (is_scan(collective.pattern)) {
        planner.scan();
    } else {
        planner.reduce();
    }
    return planner.take();
}

// An empty block does not tell its type, so that comes from the reduction.
ucxvmm_buffer part_of(const ucxvmm_buffer& first, Slice slice, const ucxvmm_reduction& reduction) {
    const std::int64_t origin = layout::address_of(first.address) + first.element.offset;
    if (!has_padding(reduction.how) || slice.bytes == 0) {
        return mpi::bytes_at(origin + slice.at, slice.bytes);
    }
    const std::int64_t size = reduction.how.size;
    const std::int64_t extent = size == kernel::kShortPair ? 8 : 16;
    return {layout::pointer_to(origin + slice.at / size * extent),
            slice.bytes / size,
            {reduction.type, 0, size, extent}};
}

}  // namespace ucxvmm::coll
