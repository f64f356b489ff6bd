// A program may share memory by CUDA IPC itself, and its peer cannot open a small allocation while
// we keep a freed one open in its place. Nothing tells us of the free. But the handle must first
// reach the peer, which is usually in a short message, and the handles of a context all begin
// alike.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace ucxvmm::peer {

// Longer messages are not searched.
inline constexpr std::int64_t kMostSearchedBytes = 4096;

// For each small allocation that we export. Any thread may call these.
void note_own_handle(const CUipcMemHandle& handle);
bool may_hold_own_handle(std::int64_t bytes);
bool holds_own_handle(std::span<const std::byte> message);

}  // namespace ucxvmm::peer
