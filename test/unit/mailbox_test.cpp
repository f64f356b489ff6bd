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

TEST(Mailbox, KeepsEachPeersDescriptorsApartAndInOrder) {
    Mailbox mailbox;
    Mailbox::deliver(mailbox.address(), 1, files({10, 20}));
    Mailbox::deliver(mailbox.address(), 2, files({30}));
    EXPECT_EQ(lseek(mailbox.collect(2).at(0).get(), 0, SEEK_END), 30);
    EXPECT_EQ(lseek(mailbox.collect(1).at(1).get(), 0, SEEK_END), 20);
    EXPECT_TRUE(mailbox.collect(1).empty());
}

TEST(Mailbox, IgnoresADeliveryWithoutTheSecret) {
    Mailbox mailbox;
    Mailbox::deliver({mailbox.address().name, {1, 2}}, 1, files({10}));
    EXPECT_TRUE(mailbox.collect(1).empty());
}

TEST(Mailbox, GivesNothingToAnotherUser) {
    if (geteuid() != 0) {
        GTEST_SKIP() << "needs root, to act as another user";
    }
    Mailbox mailbox;
    const auto descriptors = files({10});
    const pid_t child = fork();
    if (child == 0) {
        _exit(setuid(65534) == 0 &&
                      !attempt([&] { Mailbox::deliver(mailbox.address(), 1, descriptors); }).ok()
                  ? 0
                  : 1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(mailbox.collect(1).empty());
}

}  // namespace
}  // namespace ucxvmm::peer
