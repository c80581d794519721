// Writes one file through a store.
#pragma once

#include "volume/lazy_volume.h"

namespace headrace::volume {

// `key` is for messages. A quota that is full refuses it within an object's worth of bytes.
std::unique_ptr<Writer> make_writer(std::shared_ptr<LazyVolume> volume, Path path, std::string key,
                                    IfExists if_exists);

}  // namespace headrace::volume
