// Reads one file through a store.
#pragma once

#include "volume/lazy_volume.h"

namespace headrace::volume {

// `key` is for its `info`. It keeps the volume open, and if it `pins`, a file that is removed.
// Throws kNotFound.
std::shared_ptr<Reader> open_reader(LazyVolume& volume, const Path& path, const std::string& key,
                                    bool pins);

// Looks for the file at the first read, and throws kChanged unless the path then has that version.
std::shared_ptr<Reader> open_lazily(std::shared_ptr<LazyVolume> volume, Path path,
                                    ObjectInfo object, bool pins);

}  // namespace headrace::volume
