// Writing and reading the plain values that peers exchange. All ranks share one byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace ucxvmm {

using Bytes = std::vector<std::byte>;

// Padding would carry uninitialised memory to the peer.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

class Writer {
  public:
    explicit Writer(Bytes& out) : out_(out) {}

    [[nodiscard]] std::size_t size() const { return out_.size(); }

    void put_raw(std::span<const std::byte> bytes) {
        out_.insert(out_.end(), bytes.begin(), bytes.end());
    }

    template <Plain T>
    void put(const T& value) {
        put_raw(std::as_bytes(std::span(&value, 1)));
    }

    template <Plain T>
    void put_all(const std::vector<T>& values) {
        put(std::uint64_t{values.size()});
        put_raw(std::as_bytes(std::span(values)));
    }

    void put_status(const Status& status) {
        put(status.code);
        put(std::uint64_t{status.cause.size()});
        put_raw(std::as_bytes(std::span(status.cause)));
    }

  private:
    Bytes& out_;
};

class Reader {
  public:
    explicit Reader(std::span<const std::byte> in) : in_(in) {}

    static void require(bool condition) {
        if (!condition) {
            refuse();
        }
    }

    template <Plain T>
    T get() {
        require(in_.size() >= sizeof(T));
        T value{};
        std::memcpy(&value, in_.data(), sizeof(T));
        in_ = in_.subspan(sizeof(T));
        return value;
    }

    template <Plain T>
    std::vector<T> get_all() {
        const auto count = get<std::uint64_t>();
        require(count <= in_.size() / sizeof(T));
        std::vector<T> values(count);
        if (count > 0) {
            std::memcpy(values.data(), in_.data(), count * sizeof(T));
        }
        in_ = in_.subspan(count * sizeof(T));
        return values;
    }

    Status get_status() {
        const auto code = get<Code>();
        require(code <= Code::internal);
        const auto cause = get_all<char>();
        return {code, {cause.begin(), cause.end()}};
    }

    Reader take(std::uint64_t size) {
        require(size <= in_.size());
        return Reader(std::exchange(in_, in_.subspan(size)).first(size));
    }

    [[nodiscard]] std::span<const std::byte> rest() const { return in_; }

  private:
    [[noreturn, gnu::cold, gnu::noinline]] static void refuse() {
        throw Error(Code::transport, "a peer sent a malformed message");
    }

    std::span<const std::byte> in_;
};

}  // namespace ucxvmm
