// Reads from a checkpoint's local files into a GPU's memory.
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/gpu/gpu_buffer.h"

namespace headrace::checkpoint {

// A part of the box lies in the buffer, verified and row-major. It is overwritten after the call.
using Deliver = std::function<void(const Box& part, uint64_t offset)>;

// False if the box must be read by `Checkpoint::read`, which is also what reports damage: it is
// small, far away or scattered over a file, or the buffer has failed.
bool read_directly(Checkpoint& checkpoint, size_t entry, const Box& box, GpuBuffer& buffer,
                   const Deliver& deliver);

}  // namespace headrace::checkpoint
