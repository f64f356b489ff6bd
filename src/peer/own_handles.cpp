#include "peer/own_handles.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

namespace ucxvmm::peer {
namespace {

// The first word of a handle, for each of the latest contexts.
constinit std::array<std::atomic<std::uint64_t>, 8> beginnings{};
constinit std::atomic<std::size_t> noted = 0;

auto known() {
    return std::span(beginnings).first(std::min(noted.load(), beginnings.size()));
}

}  // namespace

void note_own_handle(const CUipcMemHandle& handle) {
    std::uint64_t word = 0;
    std::memcpy(&word, &handle, sizeof(word));
    if (std::ranges::none_of(known(), [&](const auto& one) { return one == word; })) {
        beginnings.at(noted++ % beginnings.size()) = word;
    }
}

bool may_hold_own_handle(std::int64_t bytes) {
    return bytes >= CU_IPC_HANDLE_SIZE && bytes <= kMostSearchedBytes && noted > 0;
}

bool holds_own_handle(std::span<const std::byte> message) {
    return std::ranges::any_of(known(), [&](const std::uint64_t word) {
        return memmem(message.data(), message.size(), &word, sizeof(word)) != nullptr;
    });
}

}  // namespace ucxvmm::peer
