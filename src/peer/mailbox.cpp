#include "peer/mailbox.hpp"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <system_error>

#include "base/error.hpp"

namespace ucxvmm::peer {
namespace {

struct Note {
    std::array<std::uint64_t, 2> secret;
    std::uint64_t ticket;
};

// One note, with room for descriptors.
struct Envelope : Immovable {
    Envelope() {
        header.msg_iov = &part;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }

    Note note{};
    iovec part{&note, sizeof(note)};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptorsAtOnce * sizeof(int))> control{};
    msghdr header{};
};

void require(bool succeeded, const char* call) {
    if (!succeeded) {
        throw Error(Code::transport, "passing a descriptor: ", call, ": ",
                    std::generic_category().message(errno));
    }
}

// Binds or connects a new socket.
Descriptor open_socket(std::uint64_t name, decltype(&connect) attach, const char* call) {
    Descriptor result(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    require(result.get() >= 0, "socket");
    sockaddr_un address{AF_UNIX, {}};
    const std::size_t length =
        text("ucxvmm-", name).copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
    require(attach(result.get(), reinterpret_cast<const sockaddr*>(&address),
                   static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)) == 0,
            call);
    return result;
}

bool is_same_user(const Descriptor& connection) {
    ucred other{};
    socklen_t size = sizeof(other);
    return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 &&
           other.uid == geteuid();
}

}  // namespace

Descriptor::~Descriptor() {
    if (number_ >= 0) {
        close(number_);
    }
}

Mailbox::Mailbox() {
    require(getrandom(&address_, sizeof(address_), 0) == sizeof(address_), "getrandom");
    listener_ = open_socket(address_.name, bind, "bind");
    require(listen(listener_.get(), SOMAXCONN) == 0, "listen");
}

Mailbox::Address Mailbox::invite() {
    expected_.try_emplace(++address_.ticket);
    return address_;
}

void Mailbox::deliver(const Address& to, std::span<const Descriptor> descriptors) {
    const Descriptor connection = open_socket(to.name, connect, "connect");
    if (!is_same_user(connection) || descriptors.size() > kMostDescriptorsAtOnce) {
        throw Error(Code::transport,
                    "the peer's socket is another user's, or it asks for too much");
    }
    Envelope envelope;
    envelope.note = {to.secret, to.ticket};
    envelope.header.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = {CMSG_LEN(descriptors.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    for (std::size_t i = 0; i < descriptors.size(); ++i) {
        const int number = descriptors[i].get();
        std::memcpy(CMSG_DATA(rights) + i * sizeof(int), &number, sizeof(int));
    }
    require(sendmsg(connection.get(), &envelope.header, MSG_NOSIGNAL) == sizeof(Note), "sendmsg");
}

// False if there is nothing to read yet.
bool Mailbox::read(const Descriptor& connection) {
    Envelope envelope;
    const ssize_t size =
        recvmsg(connection.get(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (size < 0) {
        return errno != EAGAIN;
    }
    std::vector<Descriptor> descriptors;
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    const bool any = rights != nullptr && rights->cmsg_type == SCM_RIGHTS;
    for (std::size_t at = 0; any && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights) + at, sizeof(int));
        descriptors.emplace_back(number);
    }
    const auto expected = expected_.find(envelope.note.ticket);
    if (size == sizeof(Note) && envelope.note.secret == address_.secret &&
        expected != expected_.end()) {
        expected->second = std::move(descriptors);
    }
    return true;
}

std::vector<Descriptor> Mailbox::collect(std::uint64_t ticket) {
    std::erase_if(silent_, [&](const Descriptor& connection) { return read(connection); });
    while (expected_[ticket].empty()) {
        Descriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (connection.get() < 0) {
            break;
        }
        if (is_same_user(connection) && !read(connection)) {
            silent_.push_back(std::move(connection));
        }
    }
    return std::move(expected_.extract(ticket).mapped());
}

}  // namespace ucxvmm::peer
