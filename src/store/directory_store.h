// The local file system as a store. Keys are absolute paths.
//
// Files are read with pread and never mapped: a file truncated under a mapping kills the process,
// and this library lives inside somebody's trainer.
#pragma once

#include <memory>

#include "store/store.h"

namespace headrace {

// However many readers there are, they share `most_open_files` descriptors.
std::shared_ptr<Store> make_directory_store(size_t most_open_files = 256);

}  // namespace headrace
