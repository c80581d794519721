// Facts about the running process.
#pragma once

#include <functional>

#include "base/integers.h"

namespace headrace {

// The cores that this process may run on.
unsigned available_cores();

// Changes in the child of a fork. A child has none of its parent's threads and may have inherited
// locks that they held, so it must abandon what was made under another generation.
uint64_t fork_generation();

// Long operations call this on the caller's thread many times a second, with the work done and the
// work in all. It may throw to stop them.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace headrace
