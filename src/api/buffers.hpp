// Classifications of the program's buffers. Programs send the same ones again and again, so those
// that lie wholly on GPUs are remembered, and checked against the driver's buffer ids at each use.
#pragma once

#include <cstdint>

#include "memory/classify.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::api {

memory::Buffer classified(const ucxvmm_buffer& buffer);
// With the memory under only part of its packed stream.
memory::Buffer classified(const ucxvmm_buffer& buffer, layout::Range part);

bool touches_gpu(const ucxvmm_buffer& buffer, layout::Range part);

void forget_buffers_of(int type);
void forget_all_buffers();

}  // namespace ucxvmm::api
