#include "test/mpi/fixture.hpp"

#include <array>
#include <cstdlib>
#include <iostream>
#include <string_view>
#include <thread>

#include "base/stats.hpp"
#include "test/support/draw.hpp"

namespace kit {
namespace {

constexpr std::size_t kMargin = 256;

MPI_Comm pairs = MPI_COMM_NULL;

void* shifted(const void* pointer, MPI_Aint by) {
    return reinterpret_cast<void*>(reinterpret_cast<std::intptr_t>(pointer) + by);
}

ucxvmm_counters counters_of(const std::string& route) {
    ucxvmm_counters counters{};
    EXPECT_EQ(ucxvmm_route_counters(route.c_str(), &counters), UCXVMM_OK);
    return counters;
}

}  // namespace

int rank() {
    int value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &value);
    return value;
}

int ranks() {
    int value = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &value);
    return value;
}

std::string best_route() {
    const char* setting = std::getenv("UCXVMM_SAME_NODE");
    const bool off = setting != nullptr && std::string_view(setting) == "off";
    return off || std::getenv("EXPECT_REMOTE") != nullptr ? "pipeline" : "direct";
}

std::string staged_route() {
    return best_route() == "direct" ? "relay" : "pipeline";
}

// A probe makes no progress if it finds a message, or on MPI_COMM_SELF.
void linger(std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    for (int found = 0; std::chrono::steady_clock::now() < end;) {
        MPI_Iprobe(MPI_ANY_SOURCE, kUnusedTag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

Usage settled_usage() {
    MPI_Barrier(MPI_COMM_WORLD);
    linger(std::chrono::milliseconds(350));
    MPI_Barrier(MPI_COMM_WORLD);
    Usage usage{heap_bytes(), device_bytes(), open_files()};
    MPI_Allreduce(MPI_IN_PLACE, &usage, 3, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    return usage;
}

void note(const std::string& text) {
    if (rank() == 0) {
        std::cout << "NOTE " + text + "\n" << std::flush;
    }
}

int class_of(int error) {
    int value = 0;
    MPI_Error_class(error, &value);
    return value;
}

std::string text_of(int error) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(error, text.data(), &length);
    return text.data();
}

Type::Type(MPI_Datatype predefined, int how_many)
    : count(how_many), handle_(std::make_shared<MPI_Datatype>(predefined)) {}

Type Type::adopt(MPI_Datatype made) {
    MPI_Type_commit(&made);
    Type type(made);
    type.handle_ = std::shared_ptr<MPI_Datatype>(new MPI_Datatype(made), [](MPI_Datatype* handle) {
        MPI_Type_free(handle);
        delete handle;
    });
    return type;
}

Type Type::strided(int bytes, int block_bytes) {
    return make(MPI_Type_vector, bytes / block_bytes, block_bytes / 4, block_bytes / 4 + 1,
                MPI_INT);
}

Type Type::scattered(int bytes) {
    const Draw draw = seeded(1);
    std::vector<int> lengths;
    std::vector<int> places;
    for (int left = bytes, place = 0; left > 0; left -= lengths.back()) {
        lengths.push_back(std::min(left, draw(1, 2)));
        places.push_back(place += draw(3, 5));
    }
    return make(MPI_Type_indexed, static_cast<int>(lengths.size()), lengths.data(), places.data(),
                MPI_BYTE);
}

Type Type::times(int how_many) const {
    Type type = *this;
    type.count = how_many;
    return type;
}

std::size_t Type::bytes() const {
    MPI_Count size = 0;
    MPI_Type_size_c(*this, &size);
    return static_cast<std::size_t>(size * count);
}

MPI_Aint Type::extent() const {
    MPI_Aint low = 0;
    MPI_Aint value = 0;
    MPI_Type_get_extent(*this, &low, &value);
    return value;
}

std::pair<MPI_Aint, MPI_Aint> Type::span() const {
    if (bytes() == 0) {
        return {0, 0};
    }
    MPI_Aint low = 0;
    MPI_Aint length = 0;
    MPI_Type_get_true_extent(*this, &low, &length);
    const MPI_Aint travel = (count - 1) * extent();
    return {low + std::min<MPI_Aint>(travel, 0), length + std::abs(travel)};
}

Bytes pack_on_host(const void* base, const Type& type) {
    Bytes packed(type.bytes() + 1);
    MPI_Count position = 0;
    MPI_Pack_c(base, type.count, type, packed.data(), std::ssize(packed), &position, MPI_COMM_SELF);
    packed.pop_back();
    return packed;
}

Array::Array(Kind kind, Type its_type, std::uint64_t seed, std::size_t misalignment)
    : type(std::move(its_type)),
      shift_(static_cast<MPI_Aint>(kMargin + misalignment) - type.span().first),
      memory_(kind, static_cast<std::size_t>(type.span().second) + 2 * kMargin + misalignment) {
    refill(seed);
}

void Array::refill(std::uint64_t seed) {
    mirror_ = pattern(memory_.size(), seed);
    memory_.write(mirror_);
}

void Array::remap() {
    memory_.remap();
    memory_.write(mirror_);
}

void* Array::data() const {
    return shifted(memory_.data(), shift_);
}

Bytes Array::packed() const {
    return pack_on_host(shifted(mirror_.data(), shift_), type);
}

testing::AssertionResult Array::holds(const Bytes& message) const {
    Bytes expected = mirror_;
    if (Bytes stream = packed(); !message.empty() && !stream.empty()) {
        std::copy_n(message.begin(), std::min(message.size(), stream.size()), stream.begin());
        MPI_Count position = 0;
        MPI_Unpack_c(stream.data(), std::ssize(stream), &position, shifted(expected.data(), shift_),
                     type.count, type, MPI_COMM_SELF);
    }
    return same_bytes(memory_.read(), expected);
}

Bytes message_of(const Type& type, std::uint64_t seed, std::size_t misalignment) {
    return Array(Kind::host, type, seed, misalignment).packed();
}

Traffic::Traffic() {
    for (const std::string_view route : ucxvmm::kRouteNames) {
        before_[std::string(route)] = counters_of(std::string(route));
    }
}

ucxvmm_counters Traffic::on(const std::string& route) const {
    const ucxvmm_counters now = counters_of(route);
    const ucxvmm_counters& then = before_.at(route);
    return {now.sent_messages - then.sent_messages, now.sent_bytes - then.sent_bytes,
            now.received_messages - then.received_messages,
            now.received_bytes - then.received_bytes, now.launches - then.launches};
}

std::string Traffic::routes_with(std::uint64_t ucxvmm_counters::*counter) const {
    std::string routes;
    for (const std::string_view route : ucxvmm::kRouteNames) {
        if (on(std::string(route)).*counter > 0) {
            // Where a NIC reaches the GPU, some messages of the pipeline need no staging.
            const bool alike = route == "zero-copy" && std::getenv("UCXVMM_GPUDIRECT") != nullptr;
            routes.append(routes.empty() ? "" : "+").append(alike ? "pipeline" : route);
        }
    }
    return routes;
}

std::string Traffic::sent() const {
    return routes_with(&ucxvmm_counters::sent_messages);
}

std::string Traffic::received() const {
    return routes_with(&ucxvmm_counters::received_messages);
}

void Pair::SetUp() {
    if (ranks() % 2 != 0) {
        GTEST_SKIP() << "needs an even number of ranks";
    }
    // A duplicate, as only those get a VCI other than the first.
    if (pairs == MPI_COMM_NULL) {
        MPI_Comm split = MPI_COMM_NULL;
        MPI_Comm_split(MPI_COMM_WORLD, rank() / 2, rank(), &split);
        MPI_Comm_dup(split, &pairs);
        MPI_Comm_free(&split);
    }
    comm = pairs;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    sender = rank() % 2 == 0;
    peer = sender ? 1 : 0;
}

void Pair::free_communicator() {
    if (pairs != MPI_COMM_NULL) {
        MPI_Comm_free(&pairs);
    }
}

void Pair::TearDown() {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

int Pair::send(const Array& from, int tag) const {
    return MPI_Send(from.data(), from.type.count, from.type, peer, tag, comm);
}

int Pair::receive(const Array& to, int tag) {
    return MPI_Recv(to.data(), to.type.count, to.type, peer, tag, comm, &status);
}

MPI_Request Pair::start_send(const Array& from, int tag) const {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_EQ(MPI_Isend(from.data(), from.type.count, from.type, peer, tag, comm, &request),
              MPI_SUCCESS);
    return request;
}

MPI_Request Pair::start_receive(const Array& to, int tag) const {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_EQ(MPI_Irecv(to.data(), to.type.count, to.type, peer, tag, comm, &request), MPI_SUCCESS);
    return request;
}

int Pair::wait(MPI_Request request) {
    return MPI_Wait(&request, &status);
}

std::size_t Pair::bytes_received() const {
    MPI_Count bytes = 0;
    MPI_Get_count_c(&status, MPI_BYTE, &bytes);
    return static_cast<std::size_t>(bytes);
}

void Pair::exchange(const End& from, const End& to, const std::string& sent_by,
                    const std::string& received_by) {
    SCOPED_TRACE(testing::Message()
                 << from.type.bytes() << " bytes from " << from.kind << " to " << to.kind);
    const Array array(sender ? from.kind : to.kind, sender ? from.type : to.type,
                      sender ? ++seed_ : 0);
    const Traffic traffic;
    const int error = sender ? send(array, 5) : receive(array, 5);
    EXPECT_EQ(error, MPI_SUCCESS) << text_of(error);
    if (sender) {
        EXPECT_EQ(traffic.sent(), sent_by);
        EXPECT_TRUE(array.untouched());
        return;
    }
    EXPECT_EQ(traffic.received(), received_by.empty() ? sent_by : received_by);
    EXPECT_TRUE(array.holds(message_of(from.type, ++seed_)));
    EXPECT_EQ(bytes_received(), from.type.bytes());
    EXPECT_EQ(status.MPI_SOURCE, peer);
    EXPECT_EQ(status.MPI_TAG, 5);
}

bool Pair::read_once(Array& array, const Type& sent) {
    int read = 0;
    for (std::uint64_t round = 1; round < kSpeculativeRounds && read == 0; ++round) {
        array.refill(sender ? round : 0);
        const Traffic traffic;
        MPI_Request request = sender ? start_send(array) : start_receive(array);
        // The sender's patience starts when it waits.
        std::this_thread::sleep_for(std::chrono::microseconds(sender ? 3000 : 0));
        EXPECT_EQ(wait(request), MPI_SUCCESS);
        EXPECT_TRUE(sender || array.holds(message_of(sent, round)));
        EXPECT_EQ(sender ? traffic.sent() : traffic.received(), "eager");
        read = traffic.on("eager").launches == 0 ? 1 : 0;
        MPI_Bcast(&read, 1, MPI_INT, 0, comm);
    }
    return read != 0;
}

}  // namespace kit
