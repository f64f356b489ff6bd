// Order, wildcards, probes, cancelling, and messages that do not fit.
#include <array>
#include <memory>

#include "test/mpi/fixture.hpp"

namespace kit {
namespace {

using Matching = Pair;

TEST_F(Matching, BothRanksMaySendEightKibibytesBeforeReceiving) {
    for (const int bytes : {8, 8192}) {
        const Array out(Kind::device, Type::strided(bytes), 1);
        const Array in(Kind::device, out.type);
        EXPECT_EQ(send(out), MPI_SUCCESS);
        EXPECT_EQ(receive(in), MPI_SUCCESS);
        EXPECT_TRUE(in.holds(out.packed()));
    }
}

TEST_F(Matching, AllSizesAndKindsOnOneTagArriveInOrder) {
    constexpr std::array kKinds{Kind::device, Kind::host, Kind::managed};
    constexpr std::array kSizes{kLarge, kSmall, 8, 600'000, 0};
    const auto type_of = [&](std::size_t i) { return Type::strided(kSizes.at(i % kSizes.size())); };
    for (const bool posted_first : {true, false}) {
        std::vector<std::unique_ptr<Array>> arrays;
        std::vector<MPI_Request> requests;
        for (std::size_t i = 0; i < 30; ++i) {
            arrays.push_back(
                sender ? std::make_unique<Array>(kKinds.at(i % 3), type_of(i), 1 + i)
                       : std::make_unique<Array>(kKinds.at(i / 15), Type::strided(600'000, 200)));
        }
        if (sender == posted_first) {
            MPI_Barrier(comm);
        }
        for (const auto& array : arrays) {
            requests.push_back(sender ? start_send(*array, 3) : start_receive(*array, MPI_ANY_TAG));
        }
        if (sender != posted_first) {
            MPI_Barrier(comm);
        }
        for (std::size_t i = arrays.size(); i-- > 0;) {
            EXPECT_EQ(wait(requests[i]), MPI_SUCCESS);
            EXPECT_TRUE(sender || bytes_received() == type_of(i).bytes()) << i;
            EXPECT_TRUE(arrays[i]->holds(message_of(type_of(i), 1 + i))) << i;
        }
    }
}

TEST_F(Matching, TagsMayBeReceivedOutOfOrderUpToTheLargest) {
    int* largest = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest, &found);
    EXPECT_GE(*largest, (1 << 28) - 1);
    const Array first(Kind::device, Type::strided(kLarge), sender ? 1 : 0);
    const Array second(Kind::device, Type::strided(kLarge), sender ? 2 : 0);
    if (sender) {
        MPI_Request request = start_send(first, 0);
        EXPECT_EQ(send(second, *largest), MPI_SUCCESS);
        EXPECT_EQ(wait(request), MPI_SUCCESS);
    } else {
        EXPECT_EQ(receive(second, *largest), MPI_SUCCESS);
        EXPECT_EQ(status.MPI_TAG, *largest);
        EXPECT_EQ(receive(first, 0), MPI_SUCCESS);
    }
    EXPECT_TRUE(first.holds(message_of(first.type, 1)));
    EXPECT_TRUE(second.holds(message_of(first.type, 2)));
}

TEST(Wildcards, EachSendersMessagesKeepTheirOrder) {
    constexpr int kEach = 6;
    const auto type_of = [](int i) { return Type::strided(i % 2 == 0 ? kLarge : kSmall); };
    const auto seed_of = [](int source, int i) {
        return static_cast<std::uint64_t>(source) * kEach + static_cast<std::uint64_t>(i);
    };
    for (int i = 0; i < kEach && rank() != 0; ++i) {
        const Array out(Kind::device, type_of(i), seed_of(rank(), i));
        MPI_Send(out.data(), 1, out.type, 0, i / 4, MPI_COMM_WORLD);
    }
    std::map<int, int> seen;
    for (int n = 0; n < kEach * (ranks() - 1) && rank() == 0; ++n) {
        const Array in(Kind::device, Type::strided(kLarge, 20));
        MPI_Status status;
        MPI_Recv(in.data(), 1, in.type, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        const int i = seen[status.MPI_SOURCE]++;
        EXPECT_EQ(status.MPI_TAG, i / 4);
        EXPECT_TRUE(in.holds(message_of(type_of(i), seed_of(status.MPI_SOURCE, i))));
    }
}

TEST_F(Matching, ProbesGiveTheTrueCountSourceAndTag) {
    for (const int bytes : {kSmall, kLarge}) {
        const Type type = Type::strided(bytes);
        if (sender) {
            EXPECT_EQ(send(Array(Kind::device, type, 1), 42), MPI_SUCCESS);
            continue;
        }
        MPI_Message message = MPI_MESSAGE_NULL;
        const Array in(Kind::host, {MPI_BYTE, bytes});
        for (int step = 0; step < 3; ++step) {
            status = {};
            if (step == 0) {
                MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
            } else if (step == 1) {
                MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status);
            } else {
                MPI_Mrecv(in.data(), bytes, MPI_BYTE, &message, &status);
            }
            EXPECT_EQ(bytes_received(), type.bytes());
            EXPECT_EQ(status.MPI_SOURCE, peer);
            EXPECT_EQ(status.MPI_TAG, 42);
        }
        EXPECT_TRUE(in.holds(message_of(type, 1)));
    }
}

TEST_F(Matching, AMatchedProbeKeepsItsMessageFromLaterReceives) {
    const Array first(Kind::device, Type::strided(kLarge), sender ? 1 : 0);
    const Array second(Kind::device, Type::strided(2 * kLarge), sender ? 2 : 0);
    const Array third(sender ? Kind::host : Kind::device, Type::strided(kLarge), sender ? 3 : 0);
    if (sender) {
        for (MPI_Request request : {start_send(first), start_send(second), start_send(third)}) {
            EXPECT_EQ(wait(request), MPI_SUCCESS);
        }
        return;
    }
    std::array<MPI_Message, 2> claimed{};
    MPI_Mprobe(peer, 0, comm, claimed.data(), &status);
    MPI_Probe(peer, 0, comm, &status);
    EXPECT_EQ(bytes_received(), second.type.bytes());
    EXPECT_EQ(receive(second), MPI_SUCCESS);
    MPI_Mprobe(peer, 0, comm, &claimed[1], &status);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Imrecv(third.data(), 1, third.type, &claimed[1], &request);
    MPI_Mrecv(first.data(), 1, first.type, claimed.data(), &status);
    EXPECT_EQ(wait(request), MPI_SUCCESS);
    EXPECT_TRUE(first.holds(message_of(first.type, 1)));
    EXPECT_TRUE(second.holds(message_of(second.type, 2)));
    EXPECT_TRUE(third.holds(message_of(third.type, 3)));
}

class Cancelling : public Pair {
  protected:
    bool cancels(MPI_Request request) {
        MPI_Cancel(&request);
        EXPECT_EQ(wait(request), MPI_SUCCESS);
        int cancelled = 0;
        MPI_Test_cancelled(&status, &cancelled);
        return cancelled != 0;
    }
};

TEST_F(Cancelling, AnUnmatchedReceiveLeavesTheMessageForTheNext) {
    const Type type = Type::strided(kLarge);
    for (const End& end :
         {End{Kind::device, type}, End{Kind::host, type}, End{Kind::host, {MPI_BYTE, kLarge}}}) {
        const Array in(end.kind, end.type);
        EXPECT_TRUE(cancels(start_receive(in, 5)));
        MPI_Barrier(comm);
        exchange({Kind::device, type}, {Kind::device, type}, best_route());
        EXPECT_TRUE(in.untouched());
    }
}

// UCX reuses the request of a matched receive, here for the bystander.
TEST_F(Cancelling, AMatchedReceiveCompletesAndHarmsNoOther) {
    const Array array(Kind::device, Type::strided(kLarge), sender ? 1 : 0);
    const Array bystander(Kind::device, array.type, sender ? 2 : 0);
    if (sender) {
        EXPECT_FALSE(cancels(start_send(array, 1)));
        EXPECT_EQ(send(bystander, 2), MPI_SUCCESS);
        return;
    }
    MPI_Probe(peer, 1, comm, &status);
    MPI_Request matched = start_receive(array, 1);
    MPI_Request other = start_receive(bystander, 2);
    EXPECT_FALSE(cancels(matched));
    EXPECT_EQ(wait(other), MPI_SUCCESS);
    EXPECT_TRUE(array.holds(message_of(array.type, 1)));
    EXPECT_TRUE(bystander.holds(message_of(array.type, 2)));
}

TEST_F(Matching, AShortMessageEndingInsideABlockLeavesTheRest) {
    for (const int bytes : {kSmall + 3, kLarge + 3, 1'100'003}) {
        const Type sent(MPI_BYTE, bytes);
        const Type room = Type::strided(2 * bytes, 48);
        const std::string staged = bytes < 8192 ? "eager" : "pipeline";
        exchange({Kind::device, sent}, {Kind::device, room}, bytes < 8192 ? "eager" : best_route());
        exchange({Kind::device, sent}, {Kind::host, room}, staged);
        exchange({Kind::host, sent}, {Kind::device, room}, "stock", staged);
        exchange({Kind::host, sent}, {Kind::host, room}, "stock");
    }
}

TEST_F(Matching, ALongMessageIsTruncatedWithNothingWrittenOutside) {
    for (const int bytes : {kSmall, kLarge, kManyChunks}) {
        for (const auto& [from, to] :
             {std::pair{Kind::device, Kind::device}, std::pair{Kind::device, Kind::host},
              std::pair{Kind::host, Kind::device}}) {
            for (const Type& room : {Type::strided(bytes / 2, 20), Type(MPI_INT, 0)}) {
                const Type sent(MPI_BYTE, bytes);
                if (sender) {
                    EXPECT_EQ(send(Array(from, sent, 1), 7), MPI_SUCCESS);
                    continue;
                }
                const Array in(to, room);
                EXPECT_EQ(class_of(receive(in, 7)), MPI_ERR_TRUNCATE);
                EXPECT_EQ(status.MPI_TAG, 7);
                // UCX delivers nothing of a long host message that does not fit.
                EXPECT_TRUE(from == Kind::host && bytes > kSmall ? in.untouched()
                                                                 : in.holds(message_of(sent, 1)));
            }
        }
    }
}

}  // namespace
}  // namespace kit
