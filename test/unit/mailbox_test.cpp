#include "peer/mailbox.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"

namespace ucxvmm::peer {
namespace {

std::vector<Descriptor> files(std::initializer_list<off_t> sizes) {
    std::vector<Descriptor> made;
    for (const off_t size : sizes) {
        EXPECT_EQ(ftruncate(made.emplace_back(memfd_create("file", 0)).get(), size), 0);
    }
    return made;
}

TEST(Mailbox, KeepsDeliveriesApartAndInOrder) {
    Mailbox mailbox;
    const auto first = mailbox.invite();
    const auto second = mailbox.invite();
    Mailbox::deliver(first, files({10, 20}));
    Mailbox::deliver(second, files({30}));
    EXPECT_EQ(lseek(mailbox.collect(second.ticket).at(0).get(), 0, SEEK_END), 30);
    EXPECT_EQ(lseek(mailbox.collect(first.ticket).at(1).get(), 0, SEEK_END), 20);
}

TEST(Mailbox, ALateDeliveryIsNotTakenForTheNext) {
    Mailbox mailbox;
    const auto missed = mailbox.invite();
    EXPECT_TRUE(mailbox.collect(missed.ticket).empty());
    Mailbox::deliver(missed, files({10}));
    const auto next = mailbox.invite();
    Mailbox::deliver(next, files({20}));
    EXPECT_EQ(lseek(mailbox.collect(next.ticket).at(0).get(), 0, SEEK_END), 20);
}

TEST(Mailbox, IgnoresADeliveryWithoutTheSecret) {
    Mailbox mailbox;
    const auto address = mailbox.invite();
    Mailbox::deliver({address.name, {1, 2}, address.ticket}, files({10}));
    EXPECT_TRUE(mailbox.collect(address.ticket).empty());
}

TEST(Mailbox, GivesNothingToAnotherUser) {
    if (geteuid() != 0) {
        GTEST_SKIP() << "needs root, to act as another user";
    }
    Mailbox mailbox;
    const auto address = mailbox.invite();
    const auto descriptors = files({10});
    const pid_t child = fork();
    if (child == 0) {
        _exit(setuid(65534) == 0 && !attempt([&] { Mailbox::deliver(address, descriptors); }).ok()
                  ? 0
                  : 1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(mailbox.collect(address.ticket).empty());
}

}  // namespace
}  // namespace ucxvmm::peer
