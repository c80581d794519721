// A volume's rows as a stream, and back. The objects stay in the pool.
#pragma once

#include "volume/dump_format.h"

namespace headrace::volume {

struct Dumped {
  uint64_t inodes = 0;
  uint64_t rows = 0;
  uint64_t bytes = 0;
  uint64_t live_sessions = 0;  // What they change later is not in it.
};

// Of one moment. `write` is called on other threads, one call at a time, and may take any time.
Dumped dump(const Catalog& catalog, const std::string& name,
            const std::function<void(std::string_view)>& write);

struct LoadOptions {
  std::string name;
  std::string pool;  // If it has been moved or copied.
  bool is_forced = false;
};

struct Loaded {
  Description volume;
  uint64_t inodes = 0;
  uint64_t rows = 0;
  std::vector<std::string> warnings;
};

// Takes the pool's tenure from the catalog that has it. Unless it is forced, it throws kDenied
// where that would lose data, or data has been lost. A failure leaves nothing behind.
Loaded load_dump(const Catalog& catalog, DumpDecoder& decoder, const LoadOptions& options,
                 const Opener& opener);

}  // namespace headrace::volume
