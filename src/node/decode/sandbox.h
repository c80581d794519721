// Confines the calling process, for good, to decoding what comes over the descriptors that it has.
#pragma once

#include "base/integers.h"

namespace headrace::node {

// Afterwards it runs only when a core is idle, can map `memory_bytes` more, and can open no file or
// socket, start no thread or program, and signal nobody. Throws kIo if the kernel refuses any of
// it.
void enter_sandbox(uint64_t memory_bytes);

}  // namespace headrace::node
