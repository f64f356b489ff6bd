#include "bench/osu_traffic.hpp"

#include "bench/timing.hpp"

namespace bench::osu {
namespace {

constexpr int kDataTag = 0;
constexpr int kReplyTag = 1;

int partner_of(World world) {
    return (world.rank + world.ranks / 2) % world.ranks;
}

Message message_of(const Workload& workload, const Test& test) {
    require(workload.messages.size() == 1, "that layout is many messages; bench/layouts runs it");
    require(workload.arrays.size() == 1 || !(test.one_sided() || test.collective()),
            "that layout is at MPI_BOTTOM, which only the point-to-point tests take");
    return workload.messages[0];
}

// For alltoall, where each rank's part has an array's worth of room.
Operand spaced(Operand operand, std::size_t room) {
    if (operand.type == MPI_CHAR) {
        return operand;
    }
    MPI_Datatype whole = make(MPI_Type_contiguous, operand.count, operand.type);
    return {operand.data, 1, make(MPI_Type_create_resized, whole, 0, static_cast<MPI_Aint>(room))};
}

}  // namespace

Traffic::Traffic(const Options& options, const Workload& workload, World world)
    : options_(options),
      call_(options.test.call),
      world_(world),
      partner_(partner_of(world)),
      depth_(options.test.unit == Unit::latency ? 1 : options.window),
      message_(message_of(workload, options.test)),
      source_(place().kind, sizes(workload), place().word == "MH"),
      target_(place().kind, sizes(workload), place().word == "MH"),
      out_(source_.operand(message_.sent)),
      in_(target_.operand(message_.received)),
      requests_(2 * wide(depth_)),
      statuses_(requests_.size()) {
    source_.write(contents(world.rank));
    target_.clear();
    if (call_ == Call::alltoall) {
        out_ = spaced(out_, workload.arrays[0]);
        in_ = spaced(in_, workload.arrays[0]);
    } else if (options.test.one_sided()) {
        const Arrays& exposed = call_ == Call::put ? target_ : source_;
        MPI_Win_create(exposed.at(0), static_cast<MPI_Aint>(exposed.size()), 1, MPI_INFO_NULL,
                       MPI_COMM_WORLD, &window_);
        MPI_Group all = MPI_GROUP_NULL;
        MPI_Win_get_group(window_, &all);
        MPI_Group_incl(all, 1, &partner_, &partners_);
        MPI_Group_free(&all);
    }
}

Traffic::~Traffic() {
    if (window_ != MPI_WIN_NULL) {
        MPI_Group_free(&partners_);
        MPI_Win_free(&window_);
    }
}

std::vector<std::size_t> Traffic::sizes(const Workload& workload) const {
    return call_ == Call::alltoall ? std::vector{workload.arrays[0] * wide(world_.ranks)}
                                   : workload.arrays;
}

int Traffic::bytes() const {
    return size_of(message_.sent.type) * message_.sent.count;
}

void Traffic::ping_pong() const {
    MPI_Status status;
    for (const bool sends : {leads(), !leads()}) {
        if (sends) {
            MPI_Send(out_.data, out_.count, out_.type, partner_, kDataTag, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in_.data, in_.count, in_.type, partner_, kDataTag, MPI_COMM_WORLD, &status);
        }
    }
}

// As in OSU, a window's messages share one buffer.
void Traffic::stream(bool sends, bool receives) {
    MPI_Request* next = requests_.data();
    for (int i = 0; receives && i < depth_; ++i) {
        MPI_Irecv(in_.data, in_.count, in_.type, partner_, kDataTag, MPI_COMM_WORLD, next++);
    }
    for (int i = 0; sends && i < depth_; ++i) {
        MPI_Isend(out_.data, out_.count, out_.type, partner_, kDataTag, MPI_COMM_WORLD, next++);
    }
    MPI_Waitall(static_cast<int>(next - requests_.data()), requests_.data(), statuses_.data());
    if (char reply = 0; !sends) {
        MPI_Send(&reply, 1, MPI_CHAR, partner_, kReplyTag, MPI_COMM_WORLD);
    } else if (!receives) {
        MPI_Recv(&reply, 1, MPI_CHAR, partner_, kReplyTag, MPI_COMM_WORLD, statuses_.data());
    }
}

void Traffic::access() const {
    for (int i = 0; leads() && i < depth_; ++i) {
        if (call_ == Call::put) {
            MPI_Put(out_.data, out_.count, out_.type, partner_, 0, in_.count, in_.type, window_);
        } else {
            MPI_Get(in_.data, in_.count, in_.type, partner_, 0, out_.count, out_.type, window_);
        }
    }
}

void Traffic::epoch() const {
    const Sync sync = options_.sync;
    if (sync == Sync::fence) {
        access();
        MPI_Win_fence(0, window_);
    } else if (sync == Sync::pscw && !leads()) {
        MPI_Win_post(partners_, 0, window_);
        MPI_Win_wait(window_);
    } else if (sync == Sync::pscw) {
        MPI_Win_start(partners_, 0, window_);
        access();
        MPI_Win_complete(window_);
    } else if (sync == Sync::lock && leads()) {
        MPI_Win_lock(MPI_LOCK_SHARED, partner_, 0, window_);
        access();
        MPI_Win_unlock(partner_, window_);
    } else if (leads()) {
        access();
        MPI_Win_flush(partner_, window_);
    }
}

void Traffic::step() {
    switch (call_) {
        case Call::ping_pong:
            return ping_pong();
        case Call::stream:
            return stream(leads(), !leads());
        case Call::both_ways:
            return stream(true, true);
        case Call::put:
        case Call::get:
            return epoch();
        case Call::alltoall:
            MPI_Alltoall(out_.data, out_.count, out_.type, in_.data, in_.count, in_.type,
                         MPI_COMM_WORLD);
            return;
        case Call::allreduce:
            MPI_Allreduce(out_.data, in_.data, out_.count / 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            return;
    }
}

double Traffic::time(int iterations) {
    const bool one_sided = options_.test.one_sided();
    const bool holds_lock = one_sided && options_.sync == Sync::flush && leads();
    MPI_Barrier(MPI_COMM_WORLD);
    if (holds_lock) {
        MPI_Win_lock(MPI_LOCK_SHARED, partner_, 0, window_);
    } else if (one_sided && options_.sync == Sync::fence) {
        MPI_Win_fence(0, window_);
    }
    double waited = 0;
    const double start = MPI_Wtime();
    for (int i = 0; i < iterations; ++i) {
        step();
        if (options_.test.collective()) {  // so that calls do not overlap
            waited -= MPI_Wtime();
            MPI_Barrier(MPI_COMM_WORLD);
            waited += MPI_Wtime();
        }
    }
    const double seconds = MPI_Wtime() - start - waited;
    if (holds_lock) {
        MPI_Win_unlock(partner_, window_);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return seconds;
}

kit::Bytes Traffic::contents(int rank) const {
    kit::Bytes bytes = call_ == Call::allreduce ? summands<int>(source_.size() / 4, rank, rank)
                                                : kit::pattern(source_.size(), wide(rank));
    bytes.resize(source_.size());
    return bytes;
}

kit::Bytes Traffic::expected() const {
    kit::Bytes image;
    if (call_ == Call::allreduce) {
        image = summands<int>(target_.size() / 4, 0, world_.ranks - 1);
    }
    image.resize(target_.size(), kSentinel);
    const auto deliver = [&](int sender, std::size_t from, std::size_t to) {
        unpack_on_host(
            pack_on_host(contents(sender).data() + from, message_.sent.count, message_.sent.type),
            image.data() + to, message_.received.count, message_.received.type);
    };
    if (call_ == Call::alltoall) {
        const std::size_t room = image.size() / wide(world_.ranks);
        for (int sender = 0; sender < world_.ranks; ++sender) {
            deliver(sender, room * wide(world_.rank), room * wide(sender));
        }
    } else if (call_ == Call::ping_pong || call_ == Call::both_ways ||
               (call_ != Call::allreduce && leads() == (call_ == Call::get))) {
        deliver(partner_, 0, 0);
    }
    return image;
}

bool Traffic::validate() {
    target_.clear();
    time(1);
    return everywhere(target_.read() == expected());
}

Unmatched::Unmatched(int count, World world) : bytes_(wide(count)), requests_(wide(count)) {
    constexpr int kTags = 30'000;  // every MPI has this many
    for (int i = 0; i < count; ++i) {
        MPI_Irecv(&bytes_[wide(i)], 1, MPI_CHAR, partner_of(world), kReplyTag + 1 + i % kTags,
                  MPI_COMM_WORLD, &requests_[wide(i)]);
    }
}

Unmatched::~Unmatched() {
    for (MPI_Request& request : requests_) {
        MPI_Status status;
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
    }
}

}  // namespace bench::osu
