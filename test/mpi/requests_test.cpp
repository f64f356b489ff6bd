// Requests, and the objects that they keep alive.
#include "test/mpi/group.hpp"

namespace kit {
namespace {

class Requests : public Pair {
  protected:
    [[nodiscard]] MPI_Request start_sendrecv(const Array& out, int to, const Array& in,
                                             int from) const {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isendrecv(out.data(), 1, type, to, 7, in.data(), 1, type, from, 7, comm, &request);
        return request;
    }

    void expect_status(int source) const {
        EXPECT_EQ(status.MPI_SOURCE, source);
        EXPECT_EQ(status.MPI_TAG, source == MPI_PROC_NULL ? MPI_ANY_TAG : 7);
        EXPECT_EQ(bytes_received(), source == MPI_PROC_NULL ? 0 : type.bytes());
    }

    // The destination and the source of this rank: both ways, one way, and neither.
    [[nodiscard]] std::vector<std::pair<int, int>> halves() const {
        const int none = MPI_PROC_NULL;
        return {{peer, peer}, {sender ? peer : none, sender ? none : peer}, {none, none}};
    }

    Type type = Type::strided(kLarge);
};

TEST_F(Requests, ASendrecvHasTheStatusOfItsReceive) {
    for (const auto& [to, from] : halves()) {
        const Array out(Kind::device, type, 1);
        const Array in(Kind::device, type);
        const MPI_Request request = start_sendrecv(out, to, in, from);
        status = {-9, -9, -9, -9, -9};
        for (int over = 0; over == 0;) {
            ASSERT_EQ(MPI_Request_get_status(request, &over, &status), MPI_SUCCESS);
        }
        expect_status(from);
        status = {-9, -9, -9, -9, -9};
        EXPECT_EQ(wait(request), MPI_SUCCESS);
        expect_status(from);
        EXPECT_TRUE(in.holds(from == peer ? out.packed() : Bytes()));
    }
}

TEST_F(Requests, ASendrecvThatIsFreedStillArrives) {
    for (const auto& [to, from] : halves()) {
        const Array out(Kind::device, type, 1);
        const Array in(Kind::device, type);
        MPI_Request request = start_sendrecv(out, to, in, from);
        if (sender) {
            EXPECT_EQ(MPI_Request_free(&request), MPI_SUCCESS);
        }
        EXPECT_EQ(wait(request), MPI_SUCCESS);
        MPI_Barrier(comm);
        EXPECT_TRUE(in.holds(from == peer ? out.packed() : Bytes()));
    }
}

TEST_F(Requests, AReceiveOnAFreedCommunicatorTakesNothingFromANewOne) {
    MPI_Comm old = MPI_COMM_NULL;
    MPI_Comm fresh = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &old);
    const Numbers numbers(sender ? std::vector{1, 2} : std::vector{0, 0});
    MPI_Request pending = MPI_REQUEST_NULL;
    if (!sender) {
        MPI_Irecv(numbers.data(), 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, old, &pending);
        MPI_Comm_free(&old);
    }
    MPI_Comm_dup(MPI_COMM_SELF, &fresh);
    if (sender) {
        linger(std::chrono::milliseconds(50));
        MPI_Send(numbers.data(), 1, MPI_INT, peer, 0, old);
        MPI_Comm_free(&old);
    }
    MPI_Comm_free(&fresh);
    MPI_Comm_dup(comm, &fresh);
    sender ? MPI_Send(numbers.data() + 1, 1, MPI_INT, peer, 0, fresh)
           : MPI_Recv(numbers.data() + 1, 1, MPI_INT, peer, 0, fresh, &status);
    EXPECT_EQ(wait(pending), MPI_SUCCESS);
    EXPECT_EQ(numbers.get(), (std::vector{1, 2}));
    MPI_Comm_free(&fresh);
}

// The collective holds the last reference to the type, so the callback runs as it ends.
TEST_F(Requests, OneThatIsFreedMayOutliveItsCommunicator) {
    for (const auto& [kind, size] : {std::pair{Kind::device, kManyChunks}, {Kind::host, kSmall}}) {
        const Array array(kind, {MPI_BYTE, size}, sender ? 1 : 2);
        MPI_Comm own = MPI_COMM_NULL;
        MPI_Comm_dup(comm, &own);
        int key = 0;
        int ends = 0;
        MPI_Comm_create_keyval(
            MPI_COMM_NULL_COPY_FN,
            [](MPI_Comm, int, void* count, void*) {
                int found = 0;
                ++*static_cast<int*>(count);
                return MPI_Iprobe(MPI_ANY_SOURCE, kUnusedTag, MPI_COMM_WORLD, &found,
                                  MPI_STATUS_IGNORE);
            },
            &key, nullptr);
        MPI_Comm_set_attr(own, key, &ends);
        MPI_Comm_free_keyval(&key);
        MPI_Request request = MPI_REQUEST_NULL;
        linger(std::chrono::milliseconds(sender ? 20 : 0));
        sender ? MPI_Issend(array.data(), size, MPI_BYTE, peer, 0, own, &request)
               : MPI_Irecv(array.data(), size, MPI_BYTE, peer, 0, own, &request);
        MPI_Request_free(&request);
        MPI_Comm_free(&own);
        for (const double deadline = MPI_Wtime() + 30; ends == 0 && MPI_Wtime() < deadline;) {
            linger(std::chrono::milliseconds(1));
        }
        ASSERT_EQ(ends, 1);
        EXPECT_TRUE(array.holds(message_of(array.type, 1)));
    }
}

// Each runs as a request is freed, for which MPICH holds a lock.
TEST_F(Requests, TheCallbacksOfAWaitMayCommunicate) {
    static const auto post = [](void* request) {
        return MPI_Irecv(nullptr, 0, MPI_BYTE, 0, kUnusedTag, MPI_COMM_WORLD,
                         static_cast<MPI_Request*>(request));
    };
    std::array posted{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Grequest_start([](void* /*state*/, MPI_Status* /*status*/) { return MPI_SUCCESS; }, post,
                       [](void* /*state*/, int /*complete*/) { return MPI_SUCCESS; }, posted.data(),
                       &request);
    MPI_Grequest_complete(request);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);

    int key = MPI_KEYVAL_INVALID;
    MPI_Comm own = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &own);
    MPI_Comm_create_keyval(
        MPI_COMM_NULL_COPY_FN,
        [](MPI_Comm /*comm*/, int /*key*/, void* value, void* /*state*/) { return post(value); },
        &key, nullptr);
    MPI_Comm_set_attr(own, key, &posted[1]);
    MPI_Comm_free_keyval(&key);
    MPI_Irecv(nullptr, 0, MPI_BYTE, peer, 0, own, &request);
    MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, own);
    MPI_Comm_free(&own);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
    for (MPI_Request& one : posted) {
        ASSERT_NE(one, MPI_REQUEST_NULL);
        MPI_Cancel(&one);
        MPI_Wait(&one, MPI_STATUS_IGNORE);
    }
}

TEST_F(Requests, ADeleteCallbackMayFreeAPersistentCollective) {
    const Array array(Kind::device, type, sender ? 1 : 0);
    MPI_Request persistent = MPI_REQUEST_NULL;
    MPI_Bcast_init(array.data(), 1, type, 0, comm, MPI_INFO_NULL, &persistent);
    int key = MPI_KEYVAL_INVALID;
    MPI_Type_create_keyval(
        MPI_TYPE_NULL_COPY_FN,
        [](MPI_Datatype /*type*/, int /*key*/, void* request, void* /*state*/) {
            return MPI_Request_free(static_cast<MPI_Request*>(request));
        },
        &key, nullptr);
    MPI_Datatype doomed = MPI_DATATYPE_NULL;
    MPI_Type_dup(type, &doomed);
    MPI_Type_set_attr(doomed, key, &persistent);
    const Array all(Kind::device, type.times(2));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(array.data(), 1, doomed, all.data(), 1, doomed, comm, &request);
    MPI_Type_free(&doomed);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
    EXPECT_EQ(persistent, MPI_REQUEST_NULL);
    MPI_Type_free_keyval(&key);
}

}  // namespace
}  // namespace kit
