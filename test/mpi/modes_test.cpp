// Each way in which MPI sends and receives, on the eager route and on a large one.
#include <array>

#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

class Modes : public Pair, public testing::WithParamInterface<int> {
  protected:
    Array out{Kind::device, Type::strided(GetParam()), 1};
    Array in{Kind::device, Type::strided(GetParam(), 20)};
    Bytes message = out.packed();
    std::string route = GetParam() == kSmall ? "eager" : best_route();
};

TEST_P(Modes, NonblockingInBothDirections) {
    const Traffic traffic;
    MPI_Request sending = start_send(out);
    EXPECT_EQ(wait(start_receive(in)), MPI_SUCCESS);
    EXPECT_EQ(wait(sending), MPI_SUCCESS);
    EXPECT_TRUE(in.holds(message));
    EXPECT_EQ(traffic.sent(), route);
}

TEST_P(Modes, TheBufferIsFreeOnceTheSendCompletes) {
    if (sender) {
        EXPECT_EQ(send(out), MPI_SUCCESS);
        out.refill(9);
    } else {
        MPI_Probe(peer, 0, comm, &status);
        usleep(50'000);
        EXPECT_EQ(receive(in), MPI_SUCCESS);
        EXPECT_TRUE(in.holds(message));
    }
}

TEST_P(Modes, SynchronousWaitsForTheReceive) {
    if (!sender) {
        MPI_Barrier(comm);
        EXPECT_EQ(receive(in), MPI_SUCCESS);
        EXPECT_TRUE(in.holds(message));
        return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Issend(out.data(), 1, out.type, peer, 0, comm, &request);
    int done = 0;
    for (const double end = MPI_Wtime() + 0.1; done == 0 && MPI_Wtime() < end;) {
        MPI_Test(&request, &done, &status);
    }
    EXPECT_EQ(done, 0);
    MPI_Barrier(comm);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
}

TEST_P(Modes, Ready) {
    MPI_Request receiving = start_receive(in);
    MPI_Barrier(comm);
    EXPECT_EQ(MPI_Rsend(out.data(), 1, out.type, peer, 0, comm), MPI_SUCCESS);
    EXPECT_EQ(wait(receiving), MPI_SUCCESS);
    EXPECT_TRUE(in.holds(message));
}

TEST_P(Modes, BufferedAlsoOfPackedData) {
    const Array packed(Kind::device, {MPI_PACKED, GetParam()}, 2);
    Bytes attached(2 * (message.size() + MPI_BSEND_OVERHEAD));
    MPI_Buffer_attach(attached.data(), static_cast<int>(attached.size()));
    EXPECT_EQ(MPI_Bsend(out.data(), 1, out.type, peer, 0, comm), MPI_SUCCESS);
    EXPECT_EQ(MPI_Bsend(packed.data(), GetParam(), MPI_PACKED, peer, 0, comm), MPI_SUCCESS);
    for (const Bytes& expected : {message, packed.packed()}) {
        EXPECT_EQ(receive(in), MPI_SUCCESS);
        EXPECT_TRUE(in.holds(expected));
    }
    void* detached = nullptr;
    int size = 0;
    MPI_Buffer_detach(&detached, &size);
}

TEST_P(Modes, PersistentSeesNewDataAtEachStart) {
    std::array<MPI_Request, 2> requests{};
    std::array<MPI_Status, 2> statuses{};
    MPI_Send_init(out.data(), 1, out.type, peer, 0, comm, requests.data());
    MPI_Recv_init(in.data(), 1, in.type, peer, 0, comm, &requests[1]);
    for (std::uint64_t seed = 2; seed < 5; ++seed) {
        out.refill(seed);
        MPI_Startall(2, requests.data());
        EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_SUCCESS);
        EXPECT_TRUE(in.holds(out.packed()));
    }
    for (MPI_Request& request : requests) {
        MPI_Request_free(&request);
    }
}

TEST_P(Modes, Sendrecv) {
    EXPECT_EQ(MPI_Sendrecv(out.data(), 1, out.type, peer, 0, in.data(), 1, in.type, peer, 0, comm,
                           &status),
              MPI_SUCCESS);
    EXPECT_TRUE(in.holds(message));

    in.refill(0);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isendrecv(out.data(), 1, out.type, peer, 0, in.data(), 1, in.type, peer, 0, comm, &request);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
    EXPECT_TRUE(in.holds(message));
}

TEST_P(Modes, SendrecvReplace) {
    const Array mine(Kind::device, out.type, sender ? 1 : 2);
    EXPECT_EQ(MPI_Sendrecv_replace(mine.data(), 1, mine.type, peer, 0, peer, 0, comm, &status),
              MPI_SUCCESS);
    EXPECT_TRUE(mine.holds(message_of(mine.type, sender ? 2 : 1)));

    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isendrecv_replace(mine.data(), 1, mine.type, peer, 0, peer, 0, comm, &request);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
    EXPECT_TRUE(mine.untouched());
}

TEST_P(Modes, ToOneself) {
    for (const Kind kind : {Kind::device, Kind::managed, Kind::host}) {
        const Array target(kind, in.type);
        const Traffic traffic;
        EXPECT_EQ(MPI_Sendrecv(out.data(), 1, out.type, 1 - peer, 0, target.data(), 1, target.type,
                               1 - peer, 0, comm, &status),
                  MPI_SUCCESS);
        EXPECT_TRUE(target.holds(message)) << kind;
        EXPECT_EQ(traffic.received(), kind == Kind::host && route == "direct" ? "pipeline" : route);
    }
}

TEST_P(Modes, WithinCommSelf) {
    const Traffic traffic;
    MPI_Sendrecv(out.data(), 1, out.type, 0, 0, in.data(), 1, in.type, 0, 0, MPI_COMM_SELF,
                 &status);
    EXPECT_TRUE(in.holds(message));
    EXPECT_EQ(traffic.on("local").launches, 1U);
}

TEST_P(Modes, AcrossAnIntercommunicator) {
    MPI_Comm inter = MPI_COMM_NULL;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, peer, 0, &inter);
    MPI_Sendrecv(out.data(), 1, out.type, 0, 0, in.data(), 1, in.type, 0, 0, inter, &status);
    EXPECT_TRUE(in.holds(message));
    MPI_Comm_free(&inter);
}

TEST_P(Modes, TypesFreedWhileInFlight) {
    for (const Kind kind : {Kind::device, Kind::host}) {
        const Array target(kind, in.type);
        std::array<MPI_Request, 2> requests{};
        MPI_Irecv(target.data(), 1, Type::strided(GetParam(), 20), peer, 0, comm, requests.data());
        const Type usurper = Type::strided(GetParam(), 4);
        MPI_Barrier(comm);
        MPI_Isend(out.data(), 1, Type::strided(GetParam()), peer, 0, comm, &requests[1]);
        const Type another = Type::strided(GetParam(), 4);
        EXPECT_EQ(wait(requests[0]), MPI_SUCCESS);
        EXPECT_EQ(wait(requests[1]), MPI_SUCCESS);
        EXPECT_TRUE(target.holds(message));
    }
}

TEST_P(Modes, ASendWhoseRequestIsFreedStillArrives) {
    MPI_Request request = start_send(out);
    MPI_Request_free(&request);
    EXPECT_EQ(receive(in), MPI_SUCCESS);
    EXPECT_TRUE(in.holds(message));
    MPI_Barrier(comm);
}

INSTANTIATE_TEST_SUITE_P(Bytes, Modes, testing::Values(kSmall, kLarge),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kit
