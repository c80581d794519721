// Facts about the running process.
#pragma once

#include <functional>

#include "base/integers.h"

namespace headrace {

// The cores that this process may run on.
unsigned available_cores();

// The machine's, or the limit of this process's control group.
uint64_t available_memory_bytes();

// 32 hexadecimal digits that no other process has, forked ones included.
std::string random_id();

// Since 1970, by this host's clock.
int64_t now_ms();

// Changes in the child of a fork. A child has none of its parent's threads and may have inherited
// locks that they held, so it must abandon what was made under another generation.
uint64_t fork_generation();

// Long operations call this on the caller's thread many times a second, with the work done and the
// work in all. It may throw to stop them.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace headrace
