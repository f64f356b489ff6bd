// Passes file descriptors between processes on a node, over a Unix socket. Unlike pidfd_getfd,
// that is allowed under Yama and in containers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/immovable.hpp"

namespace ucxvmm::peer {

class Descriptor {
  public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    [[nodiscard]] int get() const { return number_; }

  private:
    int number_;
};

// Keeps a process far below its limit on open files, however many handles a buffer has.
inline constexpr std::size_t kMostDescriptorsAtOnce = 32;

// The socket is abstract, so it leaves nothing behind, but anyone on the node can see its name.
// So both ends check that the other is the same user, and a delivery must carry the secret, which
// travels only over the job's own connections.
class Mailbox : Immovable {
  public:
    struct Address {
        std::uint64_t name;
        std::array<std::uint64_t, 2> secret;
        std::uint64_t ticket;  // of one delivery, so that a late one is never taken for the next
    };

    Mailbox();

    // Expects one delivery to the address returned, until it is collected.
    Address invite();

    // Never waits. When it returns, the descriptors can be collected.
    static void deliver(const Address& to, std::span<const Descriptor> descriptors);

    // Nothing if they have not arrived.
    std::vector<Descriptor> collect(std::uint64_t ticket);

  private:
    bool read(const Descriptor& connection);

    Address address_{};
    Descriptor listener_;
    std::vector<Descriptor> silent_;  // accepted before their sender had written
    std::map<std::uint64_t, std::vector<Descriptor>> expected_;  // by ticket
};

}  // namespace ucxvmm::peer
