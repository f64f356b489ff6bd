#include "bench/exchange.hpp"

#include <utility>

namespace bench {

Exchange::Exchange(Workload workload, kit::Kind kind, World world)
    : LayoutWork(std::move(workload), kind, world), other_(1 - world.rank), floors_(source_.packs) {
    require(world.ranks == 2, "it takes two ranks");
    for (std::size_t i = 0; i < floors_.size(); ++i) {
        floors_[i].to = target_.unpacks[i].to;
    }
}

const std::vector<Operand>& Exchange::operands(Method method, const Side& side) {
    return method == Method::datatype ? side.typed : side.parcels;
}

void Exchange::send(Method method, Side& side) {
    if (method == Method::by_hand) {
        run_copies(kind_, side.packs);
    }
    const auto [data, count, type] = operands(method, side)[0];
    MPI_Send(data, count, type, other_, 0, MPI_COMM_WORLD);
}

void Exchange::receive(Method method, Side& side) {
    const auto [data, count, type] = operands(method, side)[0];
    MPI_Status status;
    MPI_Recv(data, count, type, other_, 0, MPI_COMM_WORLD, &status);
    if (method == Method::by_hand) {
        run_copies(kind_, side.unpacks);
    }
}

void Exchange::all_at_once(Method method) {
    std::vector<MPI_Request> requests;
    requests.reserve(2 * workload_.messages.size());
    const auto start = [&](auto call, const Side& side) {
        for (int tag = 0; const auto& [data, count, type] : operands(method, side)) {
            call(data, count, type, other_, tag++, MPI_COMM_WORLD, &requests.emplace_back());
        }
    };
    start(MPI_Irecv, target_);
    if (method == Method::by_hand) {
        run_copies(kind_, source_.packs);
    }
    start(MPI_Isend, source_);
    std::vector<MPI_Status> statuses(requests.size());
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data());
    if (method == Method::by_hand) {
        run_copies(kind_, target_.unpacks);
    }
}

void Exchange::run(Method method, bool echo) {
    if (method == Method::floor) {
        if (world_.rank == 0) {
            run_copies(kind_, floors_);
        }
    } else if (workload_.messages.size() > 1) {
        all_at_once(method);
    } else if (world_.rank == 0) {
        send(method, source_);
        receive(method, echo ? source_ : target_);
    } else {
        receive(method, target_);
        send(method, echo ? target_ : source_);
    }
}

int Exchange::trips(Method method) const {
    return method != Method::floor && workload_.messages.size() == 1 ? 2 : 1;
}

bool Exchange::verify(Method method) const {
    if (method == Method::contiguous) {
        return target_.packed.read() == contents(source_.packed, other_);
    }
    if (method == Method::floor) {
        return received_from(world_.rank == 0 ? std::optional(0) : std::nullopt);
    }
    return received_from(other_);
}

}  // namespace bench
